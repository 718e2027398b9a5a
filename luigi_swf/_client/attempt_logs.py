"""Read an attempt's log, or say why there is none here."""

from collections.abc import Iterable
from typing import NamedTuple

from luigi_swf._client.record import Record
from luigi_swf.decider.state import Activity
from luigi_swf.errors import LuigiSwfError


class Log(NamedTuple):
    pieces: Iterable[str] = ()
    remark: str = ""  # why there is no text
    is_missing: bool = False  # there is a log, or may be, but we cannot read it


def read_log(record: Record, activity: Activity, tail_bytes: int | None = None) -> Log:
    backend = record.backend
    if activity.result in ("succeeded", "skipped") and not activity.log:
        return Log(remark="No log: the attempt printed nothing, or its worker could not store it.")
    # Anyone who can answer an activity can name a path in the history, so that is only a hint.
    location = backend.logs.location(
        backend.domain, record.workflow_id, activity.run_id, activity.id
    )
    try:
        pieces = backend.logs.read(location, tail_bytes)
    except LuigiSwfError as error:
        return Log(remark=f"Cannot read {location}: {error}", is_missing=True)
    if pieces is not None:
        return Log(pieces)
    if activity.log == location:
        remark = f"{activity.host} wrote the log to {location}, but it is not there to read here."
    elif activity.log:
        remark = f"The log is not at {location}. {activity.host} wrote it to {activity.log}."
    else:
        remark = f"No log at {location}. Any output is with the worker {activity.where}."
    return Log(remark=remark, is_missing=bool(activity.log))
