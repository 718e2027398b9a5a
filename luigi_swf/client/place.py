"""Where executions live: a domain of SWF, or this directory's `.luigi-swf` folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from luigi_swf import aws, config
from luigi_swf.local_run.folder import DOMAIN, Folder
from luigi_swf.task_logs import LogStore


@dataclass(frozen=True)
class Place:
    swf: Any
    domain: str
    logs: LogStore
    folder: Folder | None = None

    @property
    def flags(self) -> list[str]:
        """What a command needs to get here."""
        return ["--local"] if self.folder else ["--domain", self.domain]


@contextmanager
def visit(local: bool, domain: str | None) -> Iterator[Place]:
    """Inside the block, botocore's errors become errors of one line."""
    with aws.explained():
        if local:
            with Folder(create=False) as folder:
                yield Place(folder.swf, DOMAIN, LogStore(folder.logs), folder)
        else:
            name = config.domain(domain)
            yield Place(aws.client("swf"), name, LogStore())
