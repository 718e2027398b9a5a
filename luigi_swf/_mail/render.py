"""Turn the events for one Email into a subject, a text and an HTML body."""

import os
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from luigi_swf import config
from luigi_swf._mail import wording
from luigi_swf._mail.luigi_errors import ErrorEmail
from luigi_swf._mail.message import Content, shortened
from luigi_swf._mail.plaintext import text_of
from luigi_swf._text import one_line, printable
from luigi_swf.notify import Context, Email

# These keep a digest of 500 events under the 102 kB at which Gmail clips a mail.
_DETAILED_GROUPS = 5
_LISTED_IN_GROUP = 10
_CUSTOM_BODIES = 20
_MAX_SUBJECT = 400
# Each list of further tasks, so that no mail server finds a digest too large.
_NAMED = 1_000

_TemplatePath = str | os.PathLike[str]


class Renderer:
    def __init__(
        self,
        prefix: str,
        traceback_limit: int,
        mask: Callable[[str], str],
        report: Callable[[str], None],
    ) -> None:
        self._prefix = prefix
        self._mask = mask
        self._report = report
        self._built_in = jinja2.Environment(
            loader=jinja2.PackageLoader("luigi_swf._mail"),
            autoescape=jinja2.select_autoescape(),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._built_in.globals.update(
            wording=wording, traceback_limit=traceback_limit, named=_NAMED
        )
        self._built_in.filters.update(shortened=shortened, one_line=one_line)

    def render(self, items: Sequence[tuple[Email, Context]]) -> Content:
        ordered = sorted(items, key=lambda item: wording.urgency(item[1]))
        email, contexts = ordered[0][0], [context for _, context in ordered]
        subject = one_line(self._mask(f"{self._prefix} {self._subject(email, contexts)}"))
        text, html = self._custom_bodies(email, contexts) or self._built_in_bodies(contexts)
        return Content(shortened(subject, _MAX_SUBJECT), printable(text), printable(html))

    def _subject(self, email: Email, contexts: list[Context]) -> str:
        if isinstance(email, ErrorEmail):
            return email.subject(contexts[0]) + wording.and_more(contexts)
        path = email.subject_template or config.text("mail-subject-template")
        if path and (custom := self._custom(path, contexts[:1], escape=False)):
            return custom[0].strip() + wording.and_more(contexts)
        return wording.subject(contexts)

    def _custom_bodies(self, email: Email, contexts: list[Context]) -> tuple[str, str] | None:
        path = email.html_template or config.text("mail-html-template")
        bodies = self._custom(path, contexts[:_CUSTOM_BODIES], escape=True) if path else None
        if not bodies:
            return None
        if rest := contexts[_CUSTOM_BODIES:]:
            bodies.append(self._built_in.get_template("rest.html").render(rest=rest))
        html = "\n<hr>\n".join(bodies)
        return self._mask(text_of(html)), html

    def _built_in_bodies(self, contexts: list[Context]) -> tuple[str, str]:
        groups = wording.alike(contexts)
        text, html = (
            self._built_in.get_template(name).render(
                events=contexts,
                groups=groups[:_DETAILED_GROUPS],
                listed=_LISTED_IN_GROUP,
                rest=[context for group in groups[_DETAILED_GROUPS:] for context in group],
                latest=min(reversed(contexts), key=lambda c: (c.scope != "workflow", -_ended(c))),
            )
            for name in ("mail.txt", "mail.html")
        )
        return text, html

    def _custom(
        self, path: _TemplatePath, contexts: list[Context], escape: bool
    ) -> list[str] | None:
        """Render a user's template for each event, or report why it cannot be."""
        file = Path(os.path.abspath(os.path.expanduser(path)))
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(file.parent),
            autoescape=escape,
            undefined=jinja2.StrictUndefined,
        )
        try:
            template = environment.get_template(file.name)
            rendered = [self._mask(template.render(vars(context))) for context in contexts]
        except Exception as error:
            fault = _template_fault(error, file)
        else:
            if all(text.strip() for text in rendered):
                return rendered
            fault = "it renders as nothing"
        self._report(f"template {file} is broken, so the built-in one was used: {fault}")
        return None


def _ended(context: Context) -> int:
    """Grows as the workflow advances, so it finds a digest's newest counts."""
    return sum(context.counts.get(state, 0) for state in ("done", "complete", "failed"))


def _template_fault(error: Exception, file: Path) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return f"there is no file {error.name}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    return (f"line {lines[-1]}: " if lines else "") + f"{type(error).__name__}: {error}"
