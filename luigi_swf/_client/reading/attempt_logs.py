"""Read an attempt's log, or say why there is none here."""

from collections.abc import Iterable
from typing import NamedTuple

from luigi_swf._client.reading.record import Record
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._swf import aws
from luigi_swf.errors import LuigiSwfError


class Log(NamedTuple):
    pieces: Iterable[str] = ()
    remark: str = ""  # why there is no text
    is_missing: bool = False  # there is a log, or may be, but we cannot read it


def read_log(record: Record, activity: Activity, tail_bytes: int | None = None) -> Log:
    log = _read(record, activity, tail_bytes)
    # A worker that was lost later in a group has not said where its earlier logs are.
    went_well = activity.result in ("succeeded", "skipped", "submitted")
    if log.remark and went_well and not activity.log:
        return Log(remark="No log: the attempt printed nothing, or its worker could not store it.")
    return log


def _read(record: Record, activity: Activity, tail_bytes: int | None) -> Log:
    backend = record.backend
    location = _location(record, activity)
    try:
        pieces = backend.logs.read(location, tail_bytes)
    except LuigiSwfError as error:
        # That is also how S3 tells whoever may not list the bucket that a log is not there.
        is_denied = error.__cause__ and aws.error_code(error.__cause__) == "AccessDenied"
        if is_denied and record.is_running(activity):
            return Log(remark=f"Nothing printed yet, or you may not read {location}.")
        return Log(remark=f"Cannot read {location}: {error}", is_missing=True)
    if pieces is not None:
        return Log(pieces)
    if record.is_running(activity):
        remark = "Nothing printed yet."
        if backend.logs.is_remote:
            remark += " A running task's output takes up to 30 seconds to reach S3."
        elif not backend.is_local:
            remark += (
                f" Or else {activity.where} keeps its logs elsewhere than {backend.logs.root}."
            )
    elif activity.log == location:
        remark = f"{activity.host} wrote the log to {location}, but it is not there to read here."
    elif activity.log:
        remark = f"The log is not at {location}. {activity.host} wrote it to {activity.log}."
    else:
        remark = f"No log at {location}. Any output is with the worker {activity.where}."
    return Log(remark=remark, is_missing=bool(activity.log))


def read_progress(record: Record, activity: Activity) -> dict[str, str]:
    """Return a running attempt's `status`, `progress` and `tracking_url`, as far as it set them."""
    is_running = record.is_running(activity)
    return record.backend.logs.read_progress(_location(record, activity)) if is_running else {}


def _location(record: Record, activity: Activity) -> str:
    # Anyone who can answer an activity can name a path in the history, so that is only a hint.
    backend = record.backend
    return backend.logs.location(backend.domain, record.workflow_id, activity.run_id, activity.id)
