"""Check that a task which runs again, after a loss or in a rerun, writes its old files anew.

Its `run()` may instead skip a file that exists, or add to it. Only Luigi's own drafts are removed
beforehand: any other file may hold what another task or system has put there.
"""

import mmap
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import luigi
from luigi.target import FileSystemTarget
from luigi.task import flatten

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.storage import outputs, overwriting, s3_clients
from luigi_swf._pipeline.transport import instances
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.plan import AFTER_A_LOSS

_MOST_MAPPED = 100  # Each keeps a descriptor open while the task runs.
_MARK_BYTES = 16
_DRAFT = re.compile(r"-luigi-tmp-\d{9,}$")  # what a killed `LocalTarget.open("w")` leaves


class _Version(NamedTuple):
    written_at: float = 0
    identity: object = None  # its inode, or its ETag


class OldFiles:
    """Make one just before `run()`."""

    def __init__(self, batch: list[luigi.Task], job: RunJob) -> None:
        self._is_lost, self._is_stale = job.evidence in AFTER_A_LOSS, job.is_stale
        self._batch, self._folder = batch, os.getcwd()
        self._targets = [each for task in batch for each in self._doubted(task)]
        for target in self._targets if self._is_lost else ():
            _remove_drafts(target)
        self._before = self._versions()
        newest = sorted(self._before, key=lambda path: -self._before[path].written_at)
        self._marks = {path: mark for path in newest[:_MOST_MAPPED] if (mark := _mark(path))}
        if newest and newest[0].startswith("s3"):  # S3 keeps whole seconds.
            time.sleep(min(1, max(0, self._before[newest[0]].written_at + 1 - time.time())))

    def problem(self, yielded: list[luigi.Task]) -> str:
        """Say which file has not been replaced, and what to do. Return "" if all have."""
        now, untouched = self._versions() if self._before else {}, []
        for path in sorted(now.keys() & self._before.keys()):
            old, new = self._before[path], now[path]
            is_marked = old.identity == new.identity and self._is_marked(path)
            if is_marked and old != new:
                return _explain("has added to an old file, or changed it in place", path)
            if old == new and (is_marked or path not in self._marks):
                untouched.append(path)
        # A task may pass on a dependency's output, or have it in its own folder.
        theirs = {n for task in self._batch if untouched for n in _places_of_inputs(task, yielded)}
        theirs -= {n for place in outputs.places(self._targets) for n in outputs.folders(place)}
        left = (path for path in untouched if theirs.isdisjoint([path, *outputs.folders(path)]))
        return next((_explain("has not written an old file again", path) for path in left), "")

    def _is_marked(self, path: str) -> bool:
        page, mark = self._marks.get(path, (b"", None))
        return bool(mark and os.path.getsize(path)) and page[:] == mark

    def _doubted(self, task: luigi.Task) -> list[Any]:
        is_cleared = self._is_stale and hasattr(task, "swf_clear")
        if is_cleared or attributes.rerun_on_loss(task) or options.has_no_run(task):
            return []
        with instances.unchanged(task):
            targets = flatten(task.output()) if self._is_stale else outputs.deciding(task)
        return [each for each in targets if isinstance(each, FileSystemTarget)]

    def _versions(self) -> dict[str, _Version]:
        return {path: found for target in self._targets for path, found in self._files(target)}

    def _files(self, target: Any) -> Iterator[tuple[str, _Version]]:
        """A rerun over a folder or an empty file was forced, so those count only after a loss."""
        if isinstance(target, luigi.LocalTarget):
            path = os.path.normpath(os.path.join(self._folder, target.path))
            for each in [path, *(target.fs.listdir(path) if self._is_lost else ())]:
                if os.path.isfile(each) and (self._is_lost or os.path.getsize(each)):
                    yield each, _on_disk(each)
        elif self._is_lost and overwriting.is_folder(target):
            if s3_clients.is_s3(target.fs):
                for key in target.fs.listdir(target.path, return_key=True):
                    version = _Version(key.last_modified.timestamp(), key.e_tag)
                    yield f"s3://{key.bucket_name}/{key.key}", version
            else:
                yield from ((each, _Version()) for each in target.fs.listdir(target.path))
        # A lost attempt leaves an object whole, so only a rerun needs a new one.
        elif self._is_stale and s3_clients.is_s3(getattr(target, "fs", None)):
            head = luigi_internals.s3_head(target.fs, target.path)
            if head.get("ContentLength"):
                yield target.path, _Version(head["LastModified"].timestamp(), head["ETag"])


def _remove_drafts(target: Any) -> None:
    if isinstance(target, luigi.LocalTarget):
        for path in filter(_DRAFT.search, target.fs.listdir(target.path)):
            Path(path).unlink(missing_ok=True)


def _explain(deed: str, path: str) -> str:
    ways_on = "Remove that and use `luigi-swf retry`, or accept it with `luigi-swf mark-done`"
    return f"It ran again, but {deed}. {ways_on}: {path}"


def _on_disk(path: str) -> _Version:
    real = os.stat(path)
    # A link that is made again may lead to the same file.
    linked_at = os.lstat(path).st_mtime_ns if os.path.islink(path) else None
    return _Version(real.st_mtime, (real.st_ino, linked_at))


def _mark(path: str) -> tuple[mmap.mmap, bytes] | None:
    """Change a private copy of a file's first bytes. The file itself stays as it is.

    Linux drops that copy when the file is emptied, as by `open(path, "w")`. Nothing else tells
    rewriting half a file from appending to it.
    """
    if sys.platform == "linux":
        with suppress(OSError, ValueError), open(path, "rb") as file:  # It may be empty, or remote.
            mark = bytes(255 - byte for byte in file.read(_MARK_BYTES))
            page = mmap.mmap(file.fileno(), len(mark), access=mmap.ACCESS_COPY)
            page[:] = mark
            return page, mark
    return None


def _places_of_inputs(task: luigi.Task, yielded: list[luigi.Task]) -> tuple[str, ...]:
    with suppress(Exception), instances.unchanged(task):  # Another list's code need not work here.
        deps = options.real_tasks([*task.deps(), *yielded])
        return outputs.places([each for dep in deps for each in flatten(dep.output())])
    return ()
