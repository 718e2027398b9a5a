"""What the built-in mail says about events, and how a digest orders and groups them."""

import re
from collections import Counter
from collections.abc import Sequence

from luigi_swf._mail.message import shortened
from luigi_swf._text import duration
from luigi_swf.notify import Context

# Most urgent first.
_VERBS = {
    "failure": "failed",
    "stalled": "stalled",
    "late": "late",
    "cancel": "cancelled",
    "retry": "will retry",
    "success": "succeeded",
}


def outcome(context: Context) -> str:
    return context.event.removeprefix("task-")


def verb(context: Context) -> str:
    return _VERBS[outcome(context)]


def urgency(context: Context) -> tuple[bool, int]:
    return context.scope == "task", list(_VERBS).index(outcome(context))


def call(context: Context) -> str:
    """Name the task as its author would write it."""
    values = ", ".join(f"{k}={shortened(v, 40)}" for k, v in context.parameters.items())
    return f"{context.family}({shortened(values, 100)})" if values else context.family


def status(context: Context) -> str:
    return f"{context.scope.capitalize()} {verb(context)}"


def subject(contexts: Sequence[Context]) -> str:
    first = contexts[0]
    if len(contexts) == 1 or first.scope == "workflow":
        return f"{status(first)}: {call(first)}{and_more(contexts)}"
    return f"{tally(contexts)}: {first.workflow_id}"


def and_more(contexts: Sequence[Context]) -> str:
    return f" (and {len(contexts) - 1} more)" if len(contexts) > 1 else ""


def tally(contexts: Sequence[Context]) -> str:
    """For example "480 tasks failed, 20 will retry". A task counts once for each outcome."""
    distinct = dict.fromkeys((verb(c), c.task_id) for c in contexts if c.scope == "task")
    parts = [status(c) for c in contexts if c.scope == "workflow"]
    for index, (word, count) in enumerate(Counter(word for word, _ in distinct).items()):
        noun = "" if index else " task" if count == 1 else " tasks"
        parts.append(f"{count:,}{noun} {word}")
    return ", ".join(parts)


def alike(contexts: Sequence[Context]) -> list[list[Context]]:
    """Group a family's events whose errors differ only in numbers and quoted values."""
    groups: dict[tuple[object, ...], list[Context]] = {}
    for context in contexts:
        error = re.sub(r"'[^']*'|\"[^\"]*\"|\w*\d\w*", "", context.exception[:300])
        groups.setdefault((urgency(context), context.family, error), []).append(context)
    return sorted(groups.values(), key=lambda group: (urgency(group[0]), -len(group)))


def facts(context: Context) -> list[tuple[str, str]]:
    about_task = context.scope == "task"
    limit = f" of {context.max_attempts}" if context.max_attempts else ""
    rows = [
        ("Task id", context.task_id if about_task else ""),
        ("Attempt", f"{context.attempt}{limit}" if about_task and context.attempt else ""),
        ("Host", context.host),
        ("Release", context.release),
        ("Duration", "" if context.duration is None else duration(context.duration)),
        ("Log", context.log_location or ""),
    ]
    return [row for row in rows if row[1]]


def workflow_facts(context: Context) -> list[tuple[str, str]]:
    counts = ", ".join(f"{count:,} {state}" for state, count in context.counts.items())
    rows = [
        ("Tasks", counts),
        ("Workflow id", context.workflow_id),
        ("Run id", context.run_id),
        ("Domain", context.domain),
    ]
    return [row for row in rows if row[1]]


def commands(context: Context) -> list[tuple[str, str]]:
    rows = [("Retry", context.retry_command), ("Mark done", context.mark_done_command)]
    return [row for row in rows if row[1]]


def links(context: Context) -> list[tuple[str, str]]:
    rows = [
        ("View log" if context.scope == "task" else "View workflow", context.log_url),
        ("Retry", context.retry_url),
        ("Mark done", context.mark_done_url),
    ]
    return [(label, url) for label, url in rows if url]
