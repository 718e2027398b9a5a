"""The names that we give to things in SWF."""

import hashlib
import re
from collections.abc import Iterable

DECISION_TASK_LIST = "luigi"
DEFAULT_TASK_LIST = "default"
DEFAULT_VERSION = "unspecified"

# Our own activity types keep planning, mail, groups and waits out of the tasks' CloudWatch metrics.
PLAN_TYPE = "luigi-swf.plan"
NOTIFY_TYPE = "luigi-swf.notify"
GROUP_TYPE = "luigi-swf.group"
LOOK_TYPE = "luigi-swf.look"

# The workflow id, type and decision task list of a domain's broker.
BROKER = "luigi-swf.broker"
# On the executions that use the broker, so that a broker that has lost its state can find them.
TAG = "luigi-swf"

# The type of the executions that plan a rerun, and the start of their workflow ids.
PREVIEW = "luigi-swf.preview"

# The type and tag of schedules, and the start of their workflow ids. Also their signal and marker.
SCHEDULE = "luigi-swf.schedule"
# Every worker polls this list too, so that word of a list without workers gets out.
ALERT_LIST = "luigi-swf.alerts"

# Workflow types that are not pipelines, so that no list shows them.
OWN_TYPES = (BROKER, PREVIEW, SCHEDULE)

# In the note on a Range task that has left days out.
BACKFILL_COMMAND = "luigi-swf backfill"

PAUSE_SIGNAL = "pause"
RESUME_SIGNAL = "resume"
RETRY_SIGNAL = "retry"
MARK_DONE_SIGNAL = "mark-done"
CANCELLER_SIGNAL = "luigi-swf.canceller"
PIECE_SIGNAL = "luigi-swf.piece"
RELEASE_SIGNAL = "luigi-swf.release"
LATE_SIGNAL = "luigi-swf.late"
BROKER_SIGNAL = "luigi-swf.broker"
DRAIN_SIGNAL = "luigi-swf.drain"
SPLIT_SIGNAL = "luigi-swf.split"
PLANNING_SIGNAL = "luigi-swf.planning"
WITHDRAW_SIGNAL = "luigi-swf.withdraw"

CHECKPOINT_MARKER = "luigi-swf.checkpoint"
REPLAN_MARKER = "luigi-swf.replan"
IGNORED_MARKER = "luigi-swf.ignored-signal"
UNSENT_MARKER = "luigi-swf.unsent-notification"
REFUSED_MARKER = "luigi-swf.refused"
UNRUNNABLE_MARKER = "luigi-swf.unrunnable"

_FORBIDDEN = re.compile("[:/|\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NAME_CHARS = 256
_SUFFIX_CHARS = 16


def is_swf_name(text: str, limit: int = _NAME_CHARS) -> bool:
    return (
        0 < len(text) <= limit
        and text != "arn"
        and text == text.strip()
        and not _FORBIDDEN.search(text)
    )


def swf_name(text: str, limit: int = _NAME_CHARS) -> str:
    """Return the text itself where SWF allows it, or else a distinct name that resembles it."""
    if is_swf_name(text, limit):
        return text
    return f"{_FORBIDDEN.sub('_', text)[: limit - 11].strip()}_{digest([text])}"


def alert_list(only_list: str | None) -> str:
    return f"{only_list}.alerts" if only_list else ALERT_LIST


def carry_list(run_id: str, activity_id: str) -> str:
    """Name the list on which the worker of an activity gets it again, after a rollover."""
    return f"luigi-swf.carry.{digest([f'{run_id} {activity_id}'], 24)}"


def overlapping_id(task_id: str, stamp: str) -> str:
    """Name an execution whose root's own id is taken."""
    return f"{swf_name(task_id, _NAME_CHARS - len(stamp) - 1)}~{stamp}"


def without_overlap(workflow_id: str) -> str:
    return re.sub(r"~\d{8}T\d{6}-\w{4}$", "", workflow_id)


def activity_id(task_id: str, number: int) -> str:
    """Name a task's activity. The first has number 1."""
    base = swf_name(task_id, _NAME_CHARS - _SUFFIX_CHARS)
    return base if number == 1 else f"{base}~{number}"


def digest(texts: Iterable[str], length: int = 10) -> str:
    """Identify a set of strings, such as the task ids of one `yield`."""
    joined = "\n".join(sorted(texts))
    return hashlib.sha256(joined.encode(errors="surrogatepass")).hexdigest()[:length]


def lock_key(name: str) -> str:
    """Stand for a mutex or resource, since its name may hold a private value."""
    return digest([name], 16)


def is_slot_of(identity: str, worker: str) -> bool:
    """Tell whether an identity is a worker's own, or that with the number of a slot added."""
    return worker in (identity, identity.rpartition("-")[0])
