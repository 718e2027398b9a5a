"""Where executions live: a domain of SWF, or this directory's `.luigi-swf` folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from luigi_swf._client.open_workflows import OpenWorkflows
from luigi_swf._swf import aws
from luigi_swf._task_logs import LogStore
from luigi_swf.errors import ServiceError

_STEERING = ("Signal", "RequestCancel", "Terminate")


class NotFound(ServiceError):
    """SWF has answered, and knows nothing of that name."""


class Unanswered(ServiceError):
    """SWF cannot be reached, is too slow, or fails."""


def lacks_domain(error: BaseException) -> bool:
    return aws.is_unknown(error) and _operation(error).startswith("List")


def _operation(error: BaseException) -> str:
    return getattr(error, "operation_name", "")


@dataclass(frozen=True)
class Backend:
    swf: Any
    domain: str
    logs: LogStore
    is_local: ClassVar[bool] = False

    @cached_property
    def open_workflows(self) -> OpenWorkflows:
        return OpenWorkflows(self.swf, self.domain)

    @property
    def lag_seconds(self) -> float:
        """How long to doubt a read which says that something does not exist."""
        return 0 if self.is_local else 3

    @property
    def flags(self) -> list[str]:
        """What a command needs to get here."""
        return ["--local"] if self.is_local else ["--domain", self.domain]

    def reconnect(self) -> None:
        """Find a local server again after its restart. SWF's own address never changes."""

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn botocore's errors into one line, in plain words where the cause is plain."""
        try:
            with aws.explained():
                yield
        except (NotFound, Unanswered):
            raise
        except ServiceError as error:
            if error.__cause__ and (plain := self._plain(error.__cause__)):
                raise plain from error.__cause__
            raise

    def _plain(self, error: BaseException) -> ServiceError | None:
        if lacks_domain(error):
            return NotFound(
                f"nothing has been launched in the domain {self.domain} yet: "
                f"it does not exist in {aws.place(self.swf)}"
            )
        if aws.is_unknown(error) and _operation(error).startswith(_STEERING):
            return ServiceError("the workflow has closed meanwhile")
        is_bad_id = aws.is_unknown(error) or aws.error_code(error) == "ValidationException"
        if is_bad_id and _operation(error) == "GetWorkflowExecutionHistory":
            return NotFound(
                f"the domain {self.domain} has no such run: its ids are wrong, or it has expired"
            )
        if aws.is_transient(error):
            return Unanswered(f"SWF is not answering: {aws.explain(error)}")
        return None
