"""Collect an attempt's output: mask it, keep it in the attempt's log, and pass it on."""

import codecs
import sys
import time
from contextlib import suppress
from functools import partial

from luigi_swf._daemon.logs import json_line
from luigi_swf._daemon.spool import Spool
from luigi_swf._text import Secrets, printable
from luigi_swf.worker.log_file import LogFile

_LONGEST_LINE_CHARS = 1 << 16


def _print(stream: str, text: str) -> None:
    with suppress(OSError, ValueError):
        target = getattr(sys, stream)
        target.write(printable(text.replace("\r", "\n")) if target.isatty() else text)
        target.flush()


# All that the worker prints for its attempts.
printer = Spool(
    lambda chars: _print("stderr", f"[{chars:,} characters were dropped, as nobody read them]\n")
)


class Output:
    """Masks, logs and prints one job's output. Nothing here raises, and only `close` waits."""

    def __init__(self, log: LogFile | None = None, fields: dict[str, str] | None = None) -> None:
        """Without a log, the output is only passed on. With `fields`, it goes as JSON lines."""
        self.fields = fields
        self.secrets = Secrets()
        self._log = log
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}
        self._unfinished = {"stdout": "", "stderr": ""}

    @property
    def is_full(self) -> bool:
        """Whether the attempt should be left to wait at its pipes."""
        return printer.is_full or bool(self._log and self._log.spool.is_full)

    def take(self, stream: str, data: bytes) -> None:
        """Hold back an unfinished line, which may end inside a private value."""
        if stream not in self._decoders:
            self._decoders[stream] = codecs.getincrementaldecoder("utf-8")("replace")
        text = self._unfinished[stream] + self._decoders[stream].decode(data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if len(text) - end > _LONGEST_LINE_CHARS:
            text = self.secrets.mask(text)
            end = max(0, len(text) - max(map(len, self.secrets.texts), default=0))
        self._unfinished[stream] = text[end:]
        self._emit(stream, text[:end])

    def flush(self) -> None:
        for stream, text in self._unfinished.items():
            self._emit(stream, text and f"{text}\n")
            self._unfinished[stream] = ""

    def close(self) -> None:
        if self._log:
            self._log.close()
        if self._decoders:
            printer.wait()

    def _emit(self, stream: str, text: str) -> None:
        if not text:
            return
        text = self.secrets.mask(text)
        if self._log:
            self._log.add(text)
        if self.fields is not None:
            line = partial(json_line, time.time(), "INFO", "task", stream=stream, **self.fields)
            text = "".join(f"{line(each)}\n" for each in text.splitlines())
        printer.put(partial(_print, stream, text), len(text))
