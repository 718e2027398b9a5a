"""An attempt's log. Past its size it keeps the start and the end, and loses the middle."""

import logging
import os
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from typing import IO

from luigi_swf._daemon.spool import Spool
from luigi_swf._task_logs import LogStore

logger = logging.getLogger("luigi_swf")
_UPLOAD_SECONDS = 30
_LAST_UPLOAD_SECONDS = 20


class LogFile:
    """Writes one attempt's log in the background.

    The file is made on the first write, so silence costs nothing. Only `close` waits.
    """

    def __init__(self, store: LogStore, location: str) -> None:
        self.spool = Spool(lambda chars: self._write(f"[{chars:,} characters were dropped]\n"))
        self._store, self._location = store, location
        self._file: IO[bytes] | None = None
        self._is_broken = False
        self._start_bytes = 0  # how many are kept, once the middle has been cut
        self._cut_bytes = self._remark_bytes = 0
        self._upload: threading.Thread | None = None
        self._upload_due: float | None = None

    @property
    def location(self) -> str | None:
        return self._location if self._file else None

    def add(self, text: str) -> None:
        self.spool.put(partial(self._write, text), len(text))
        if self._store.is_remote and self._upload_due is None:
            self._upload_due = time.monotonic() + _UPLOAD_SECONDS

    def upload_if_due(self) -> None:
        """Upload now and then, so that the log of a long or lost attempt can be read too."""
        is_busy = self._upload and self._upload.is_alive()
        if self._upload_due and time.monotonic() >= self._upload_due and not is_busy:
            self._upload_due = None
            self.spool.put(self._start_upload)

    def close(self) -> None:
        self.spool.wait()
        if self._file:
            self.spool.put(self._finish)
            self.spool.wait()
        if self._upload:
            self._upload.join(_LAST_UPLOAD_SECONDS)

    def _write(self, text: str) -> None:
        if self._is_broken:
            return
        try:
            self._file = file = self._file or self._open()
            file.write(text.encode(errors="backslashreplace"))
            file.flush()
            if file.tell() > self._store.most_bytes:
                self._cut_the_middle(file)
        except OSError as error:
            self._is_broken = True
            logger.warning("Cannot write the log %s: %s", self._location, error)

    def _cut_the_middle(self, file: IO[bytes]) -> None:
        """Cut a good part at once, so that this is seldom needed."""
        size, most = file.tell(), self._store.most_bytes
        if not self._start_bytes:
            file.seek(0)
            self._start_bytes = file.read(most // 4).rfind(b"\n") + 1 or most // 4
        file.seek(size - most // 2)
        end = file.read()
        end = end[end.find(b"\n", 0, len(end) // 4) + 1 :]
        self._cut_bytes += size - len(end) - self._start_bytes - self._remark_bytes
        remark = f"\n[{self._cut_bytes:,} bytes were cut here; see task-log-max-mb]\n\n".encode()
        self._remark_bytes = len(remark)
        file.seek(self._start_bytes)
        file.write(remark + end)
        file.truncate()

    def _open(self) -> IO[bytes]:
        if self._store.is_remote:
            return tempfile.TemporaryFile()
        os.makedirs(os.path.dirname(self._location), mode=0o750, exist_ok=True)
        return open(os.open(self._location, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o640), "r+b")

    def _start_upload(self) -> None:
        if not (self._file and self._store.is_remote):
            return
        earlier = self._upload
        with suppress(OSError):
            self._file.seek(0)
            content = self._file.read()

            def send() -> None:
                if earlier:
                    earlier.join()
                try:
                    self._store.upload(content, self._location)
                except Exception as error:
                    logger.warning("Cannot store the log %s: %s", self._location, error)

            upload = threading.Thread(target=send, daemon=True)
            upload.start()
            self._upload = upload

    def _finish(self) -> None:
        assert self._file
        self._start_upload()
        with suppress(OSError):
            self._file.close()
