"""Collect an attempt's output: mask it, keep it in the attempt's log, and pass it on."""

import codecs
import logging
import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import IO

from luigi_swf._task_logs import LogStore
from luigi_swf._text import Secrets, printable

logger = logging.getLogger("luigi_swf")
_LONGEST_LINE_CHARS = 1 << 16
_UPLOAD_SECONDS = 30


class Output:
    """The file is made on the first write, so silence costs nothing. Nothing here raises."""

    def __init__(self, store: LogStore | None = None, location: str = "") -> None:
        """Without a store, the output is only passed on."""
        self.secrets = Secrets()
        self._store = store
        self._is_remote = bool(store and store.is_remote)
        self._location = location
        self._file: IO[bytes] | None = None
        self._is_broken = store is None
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}
        self._unfinished = {"stdout": "", "stderr": ""}
        self._upload: threading.Thread | None = None
        self._upload_due: float | None = None

    @property
    def location(self) -> str | None:
        return self._location if self._file else None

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

    def record(self, text: str) -> None:
        """Write to the log alone."""
        if self._is_broken:
            return
        try:
            self._file = self._file or self._open()
            self._file.write(text.encode(errors="backslashreplace"))
        except OSError as error:
            self._is_broken = True
            logger.warning("Cannot write the log %s: %s", self._location, error)
        if self._is_remote and self._upload_due is None:
            self._upload_due = time.monotonic() + _UPLOAD_SECONDS

    def upload_if_due(self) -> None:
        """Upload now and then, so that the log of a long or lost attempt can be read too."""
        is_busy = self._upload and self._upload.is_alive()
        if self._upload_due and time.monotonic() >= self._upload_due and not is_busy:
            self._upload_due = None
            self._upload = threading.Thread(target=self._send, daemon=True)
            self._upload.start()

    def close(self) -> threading.Thread | None:
        """Return the thread that makes the last upload, if one is needed."""
        if self._file and self._is_remote:
            last = threading.Thread(target=self._send_last, daemon=True)
            last.start()
            return last
        if self._file:
            with suppress(OSError):
                self._file.close()
        return None

    def _emit(self, stream: str, text: str) -> None:
        if not text:
            return
        text = self.secrets.mask(text)
        self.record(text)
        with suppress(OSError, ValueError):
            target = getattr(sys, stream)
            target.write(printable(text.replace("\r", "\n")) if target.isatty() else text)
            target.flush()

    def _open(self) -> IO[bytes]:
        if self._is_remote:
            return tempfile.NamedTemporaryFile(buffering=0)
        os.makedirs(os.path.dirname(self._location), mode=0o750, exist_ok=True)
        descriptor = os.open(self._location, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640)
        return open(descriptor, "ab", buffering=0)

    def _send(self) -> None:
        try:
            if self._file and self._store:
                self._store.upload(self._file.name, self._location)
        except Exception as error:
            logger.warning("Cannot store the log %s: %s", self._location, error)

    def _send_last(self) -> None:
        if self._upload:
            self._upload.join()
        self._send()
        if self._file:
            self._file.close()
