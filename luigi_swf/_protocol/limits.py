"""SWF's limits and ours."""

from dataclasses import dataclass

PAYLOAD_CHARS = 32_768
HEARTBEAT_CHARS = 2_048
REASON_CHARS = 256
YEAR_SECONDS = 365 * 24 * 3600
DECISION_SECONDS = 15
RETENTION_DAYS = 90

MESSAGE_BYTES = 256 * 1024 * 1024
# Parameter values, as JSON: of one task, of one plan or yield, and of a whole workflow.
TASK_VALUE_CHARS = 4_000_000
PLAN_VALUE_CHARS = 32_000_000
WORKFLOW_VALUE_CHARS = 128_000_000
SHOWN_VALUE_CHARS = 200
FREE_LOSSES = 3
# A worker kills an attempt by its own clock, which lags SWF's by the time that a reply takes.
GRACE_SECONDS = 3
# Between SIGTERM and SIGKILL, for a task that has timed out.
CLEANUP_SECONDS = 5
REPLANS = 10
# SWF's own timeout comes this long after a workflow's deadline, so that people can be told.
DEADLINE_GRACE_SECONDS = 600
# A delivery gets its allowance of time once for each of so many notices.
NOTICES_PER_ALLOWANCE = 1_000


@dataclass(frozen=True)
class Limits:
    """A workflow's limits. They travel in its input, so that tests can shrink them."""

    history_events: int = 25_000
    open_activities: int = 1_000
    # Below SWF's 1 MB, to leave room for headers.
    request_bytes: int = 900_000
    tasks: int = 250_000  # of format 1; a launch now sets it from `max-tasks`
    group_from: int = 100  # with fewer of a family to run, each gets an activity


# A worker that lacks a webhook's address leaves the notification to another, this many times.
DECLINES = 5
