"""Where attempts' logs are kept: a folder, or an `s3://` prefix."""

import os
import re
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from luigi_swf import config
from luigi_swf._protocol.names import digest
from luigi_swf._swf import aws
from luigi_swf.errors import LuigiSwfError

_SUFFIX = ".attempt.log"
_S3 = "s3://"
_NAME_CHARS = 150
_DAY_SECONDS = 24 * 3600


class LogStore:
    def __init__(self, default: Path | None = None, ignore_config: bool = False) -> None:
        configured = None if ignore_config else config.text("task-log-dir")
        root = configured or str(default or config.state_dir() / "task-logs")
        self.is_remote = root.lower().startswith(_S3)
        self.root = root.rstrip("/") if self.is_remote else str(Path(root).expanduser().absolute())
        self.retention_days = config.number("task-log-retention-days", 14)

    def location(self, domain: str, workflow_id: str, run_id: str, activity_id: str) -> str:
        parts = map(_file_name, (domain, workflow_id, digest([run_id]), activity_id))
        return f"{self.root}/{'/'.join(parts)}{_SUFFIX}"

    def read(self, location: str, tail_bytes: int | None = None) -> str | None:
        """Return a log, or its end, or None if there is none."""
        if not self.is_remote:
            try:
                with open(location, "rb") as log:
                    size = os.fstat(log.fileno()).st_size
                    log.seek(max(0, size - (tail_bytes or size)))
                    return log.read().decode(errors="replace")
            except FileNotFoundError:
                return None
            except OSError as error:
                raise LuigiSwfError(f"cannot read {location}: {error.strerror}") from error
        bucket, key = _bucket_and_key(location)
        part = {"Range": f"bytes=-{tail_bytes}"} if tail_bytes else {}
        with aws.explained(), aws.ignoring("NoSuchKey"):
            body: bytes = self._s3.get_object(Bucket=bucket, Key=key, **part)["Body"].read()
            return body.decode(errors="replace")
        return None

    def upload(self, path: str, location: str) -> None:
        self._s3.upload_file(path, *_bucket_and_key(location))

    def prune(self) -> None:
        """Delete our own local logs once they are past retention. 0 days keeps them for ever."""
        if self.is_remote or not self.retention_days:
            return
        oldest = time.time() - self.retention_days * _DAY_SECONDS
        for path in Path(self.root).glob(f"*/*/*/*{_SUFFIX}"):
            with suppress(OSError):
                if path.stat().st_mtime < oldest:
                    path.unlink()
                    path.parent.rmdir()
                    path.parent.parent.rmdir()

    @cached_property
    def _s3(self) -> Any:
        return aws.client("s3")


def _bucket_and_key(location: str) -> tuple[str, str]:
    bucket, _, key = location[len(_S3) :].partition("/")
    return bucket, key


def _file_name(text: str) -> str:
    safe = re.sub(r"^\.|[^A-Za-z0-9_.~-]", "_", text)[:_NAME_CHARS]
    return safe if safe == text else f"{safe}_{digest([text])}"
