"""Where attempts' logs are kept: a folder, or an `s3://` prefix."""

import io
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from luigi_swf import config
from luigi_swf._protocol.names import digest
from luigi_swf._swf import aws
from luigi_swf.errors import LuigiSwfError

_SUFFIX = ".attempt.log"
_PROGRESS_SUFFIX = ".progress.json"
_PROGRESS_BYTES = 20_000
_S3 = "s3://"
_NAME_CHARS = 150
_PIECE_CHARS = 1 << 18
_DAY_SECONDS = 24 * 3600


class LogStore:
    def __init__(self, default: Path | None = None, ignore_config: bool = False) -> None:
        configured = None if ignore_config else config.text("task-log-dir")
        root = configured or str(default or config.state_dir() / "task-logs")
        self.is_remote = root.lower().startswith(_S3)
        self.root = root.rstrip("/") if self.is_remote else str(Path(root).expanduser().absolute())
        self.retention_days = config.number("task-log-retention-days", 14)
        self.most_bytes = int(1_000_000 * config.number("task-log-max-mb", 10))

    def location(self, domain: str, workflow_id: str, run_id: str, activity_id: str) -> str:
        folder = _run_folder(domain, workflow_id, run_id)
        return f"{self.root}/{folder}/{_file_name(activity_id)}{_SUFFIX}"

    def read(self, location: str, tail_bytes: int | None = None) -> Iterator[str] | None:
        """Return a log, or its end, in pieces. None means that there is no log."""
        source = self._open_remote if self.is_remote else _open_file
        with _explained(location):
            stream = source(location, tail_bytes)
        return stream and _pieces(stream, location)

    def upload(self, content: bytes, location: str) -> None:
        bucket, key = _bucket_and_key(location)
        self._s3.put_object(Bucket=bucket, Key=key, Body=content)

    def write_progress(self, location: str, progress: dict[str, str]) -> None:
        """`location` is that of the attempt's log."""
        content, target = json.dumps(progress).encode(), location + _PROGRESS_SUFFIX
        if self.is_remote:
            self.upload(content, target)
            return
        os.makedirs(os.path.dirname(target), mode=0o750, exist_ok=True)
        draft = f"{location}.new{_PROGRESS_SUFFIX}"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640), "wb") as file:
            file.write(content)
        os.replace(draft, target)

    def read_progress(self, location: str) -> dict[str, str]:
        with suppress(LuigiSwfError, ValueError, AttributeError):
            text = "".join(self.read(location + _PROGRESS_SUFFIX, _PROGRESS_BYTES) or ())
            return {kind: str(value) for kind, value in json.loads(text).items()}
        return {}

    def problems(self) -> list[str]:
        """Say why this user could not store logs in a folder."""
        existing = next(
            each for each in (Path(self.root), *Path(self.root).parents) if os.path.exists(each)
        )
        is_usable = self.is_remote or (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK))
        return [] if is_usable else [f"task logs cannot be written in {self.root}"]

    def prune(self) -> None:
        """Delete our own local logs once they are past retention. 0 days keeps them for ever."""
        if self.is_remote or not self.retention_days:
            return
        oldest = time.time() - self.retention_days * _DAY_SECONDS
        for path in Path(self.root).glob(f"*/*/*/*{_SUFFIX}*"):
            with suppress(OSError):
                if (
                    path.name.endswith((_SUFFIX, _PROGRESS_SUFFIX))
                    and path.stat().st_mtime < oldest
                ):
                    path.unlink()
                    path.parent.rmdir()
                    path.parent.parent.rmdir()

    def _open_remote(self, location: str, tail_bytes: int | None) -> Any:
        bucket, key = _bucket_and_key(location)
        part = {"Range": f"bytes=-{tail_bytes}"} if tail_bytes else {}
        with aws.ignoring("NoSuchKey"):
            return self._s3.get_object(Bucket=bucket, Key=key, **part)["Body"]
        return None

    @cached_property
    def _s3(self) -> Any:
        return aws.client("s3")


def _open_file(location: str, tail_bytes: int | None) -> Any:
    with suppress(FileNotFoundError):
        log = Path(location).open("rb")  # noqa: SIM115
        size = os.fstat(log.fileno()).st_size
        log.seek(max(0, size - (tail_bytes or size)))
        return log
    return None


def _pieces(stream: Any, location: str) -> Iterator[str]:
    with _explained(location), io.TextIOWrapper(stream, "utf-8", "replace", newline="") as log:
        while piece := log.read(_PIECE_CHARS) + log.readline(_PIECE_CHARS):
            yield piece


@contextmanager
def _explained(location: str) -> Iterator[None]:
    try:
        with aws.explained():
            yield
    except OSError as error:
        raise LuigiSwfError(f"cannot read {location}: {error.strerror}") from error


def _bucket_and_key(location: str) -> tuple[str, str]:
    bucket, _, key = location[len(_S3) :].partition("/")
    return bucket, key


@lru_cache(maxsize=64)
def _run_folder(domain: str, workflow_id: str, run_id: str) -> str:
    return "/".join(map(_file_name, (domain, workflow_id, digest([run_id]))))


def _file_name(text: str) -> str:
    safe = re.sub(r"^\.|[^A-Za-z0-9_.~-]", "_", text)[:_NAME_CHARS]
    return safe if safe == text else f"{safe}_{digest([text])}"
