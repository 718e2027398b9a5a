"""`luigi-swf status --watch`: show the status again whenever it changes."""

import json
import shutil
import sys
import time

from luigi_swf._cli import timings_text
from luigi_swf._cli.status_text import live_report, report
from luigi_swf._client.reading.record import Record
from luigi_swf._client.status import Status
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._swf import aws
from luigi_swf._swf.retry import retry

_LOCAL_SECONDS = 0.5
_REMOTE_SECONDS = 2
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def rendered(record: Record, as_json: bool, as_timings: bool, indent: int | None = None) -> str:
    status = Status(record, time.time())
    if as_json:
        return json.dumps(status.whole(), indent=indent)
    return timings_text.report(status) if as_timings else report(status)


def watch(record: Record, as_json: bool, as_timings: bool) -> int:
    """Return 0 if the workflow completes."""
    redraws = sys.stdout.isatty() and not as_json
    shown = None
    while not record.has_ended:
        status = Status(record, time.time())
        news = (record.revision, status.summary()["notes"])
        if redraws:
            text = timings_text.report(status) if as_timings else live_report(status)
            print(_CLEAR_SCREEN + _screenful(text), flush=True)
        elif news != shown:
            print(
                rendered(record, as_json, as_timings), end="\n" if as_json else "\n\n", flush=True
            )
        shown = news
        time.sleep(_LOCAL_SECONDS if record.backend.is_local else _REMOTE_SECONDS)
        _refresh(record)
    print((_CLEAR_SCREEN if redraws else "") + rendered(record, as_json, as_timings))
    return 0 if record.workflow.run.ending is Ending.COMPLETED else 1


def _screenful(text: str) -> str:
    columns, rows = shutil.get_terminal_size()
    return "\n".join(line[:columns] for line in text.split("\n")[: rows - 1])


def _refresh(record: Record) -> None:
    retry(record.refresh, lambda error: not record.backend.is_local and aws.is_transient(error))
