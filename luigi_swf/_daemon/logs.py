"""A daemon's own log and its two output streams, all of which may be rotated under it."""

import io
import json
import logging
import os
from datetime import datetime, timezone
from functools import partial
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import IO, Any

from luigi_swf._daemon.spool import Spool

Destination = str | os.PathLike[str] | IO[Any]
JSON = "json"  # in place of a format


def configure(handler: logging.Handler, level: int | str, line_format: str) -> None:
    handler.setFormatter(_AsJson() if line_format == JSON else logging.Formatter(line_format))
    logging.basicConfig(level=level, handlers=[_InBackground(handler)], force=True)
    # At DEBUG they would write session tokens and whole payloads.
    for library in ("boto3", "botocore", "s3transfer", "urllib3"):
        logging.getLogger(library).setLevel(max(logging.root.level, logging.WARNING))


def json_line(time: float, level: str, name: str, message: str, /, **more: str) -> str:
    moment = datetime.fromtimestamp(time, timezone.utc).isoformat(timespec="milliseconds")
    return json.dumps({"time": moment, "level": level, "logger": name, "message": message, **more})


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        more = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json_line(record.created, record.levelname, record.name, record.getMessage(), **more)


def flush() -> None:
    for handler in logging.root.handlers:
        handler.flush()


class _InBackground(logging.Handler):
    def __init__(self, handler: logging.Handler) -> None:
        super().__init__()
        self._handler, self._spool = handler, Spool(self._tell_dropped)

    def emit(self, record: logging.LogRecord) -> None:
        self._spool.put(partial(self._handler.emit, record), len(record.getMessage()))

    def flush(self) -> None:
        self._spool.wait()

    def _tell_dropped(self, chars: int) -> None:
        text = f"{chars:,} characters of this log were dropped, as it could not be written"
        facts = {"name": "luigi_swf", "levelname": "WARNING", "msg": text}
        self._handler.emit(logging.makeLogRecord(facts))


class LogFile(WatchedFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            super().emit(record)
        except OSError:
            # A log that cannot be reopened must not cost a task.
            self.handleError(record)

    def _open(self) -> io.TextIOWrapper:
        return _append_to(self.baseFilename)


def redirect(descriptor: int, destination: Destination) -> None:
    """Point a standard stream at a file. Repeating this follows a rotation."""
    if isinstance(destination, str | os.PathLike):
        with _append_to(destination) as file:
            os.dup2(file.fileno(), descriptor)
    else:
        os.dup2(destination.fileno(), descriptor)


def _append_to(path: str | os.PathLike[str]) -> io.TextIOWrapper:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640)
    return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")
