"""Post one message for a batch of events. No error from here may hold the address."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Sequence
from typing import Any

from luigi_swf._mail import wording
from luigi_swf._mail.message import shortened
from luigi_swf._text import one_line, printable
from luigi_swf.notify import Context

_TIMEOUT_SECONDS = 15
_DETAILED_GROUPS = 5
_FIELDS = ("event", "scope", "task_id", "family", "exception", "domain", "workflow_id", "run_id")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A redirected POST would arrive as a GET, without the message."""


def post(url: str | None, contexts: Sequence[Context], patience: float) -> str | None:
    """Return the problem, if there is one."""
    from luigi_swf._swf.retry import retry

    if not (url and url.strip()):
        return "a webhook has no address on this worker"
    body = json.dumps(message(contexts)).encode()

    def send() -> None:
        request = urllib.request.Request(url.strip(), body, {"Content-Type": "application/json"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()

    try:
        retry(send, _is_temporary, patience, tell=lambda _: None)
    except urllib.error.HTTPError as error:
        return f"a webhook answered {error.code}"
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        return f"a webhook could not be reached ({type(cause).__name__})"
    return None


def message(contexts: Sequence[Context]) -> dict[str, Any]:
    ordered = sorted(contexts, key=wording.urgency)
    lines, groups = [one_line(wording.subject(ordered))], wording.alike(ordered)
    for first, *others in groups[:_DETAILED_GROUPS]:
        if len(ordered) > 1:
            more = f", and {len(others):,} more like it" if others else ""
            lines.append(one_line(f"{wording.call(first)} {wording.verb(first)}{more}"))
        lines += [shortened(printable(first.exception), 1_000)] if first.exception else []
        facts = [row for row in wording.facts(first) if row[0] in ("Host", "Log")]
        rows = [*facts, *wording.links(first)[:1], *wording.commands(first)[:1]]
        lines += [one_line(f"{label}: {value}") for label, value in rows]
    if rest := sum(map(len, groups[_DETAILED_GROUPS:])):
        lines.append(f"and {rest:,} more, of other kinds")
    # With these escaped and its markup off, Slack reads nothing as a mention, a link or a style.
    text = "\n".join(lines).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    first_event = {name: shortened(ordered[0][name], 1_000) for name in _FIELDS}
    plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return {"text": text, **plain, "luigi_swf": {**first_event, "events": len(ordered)}}


def _is_temporary(error: Exception) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code in (408, 429) or error.code >= 500
    return isinstance(error, OSError | http.client.BadStatusLine)
