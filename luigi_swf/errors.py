"""Errors whose message is meant for the user. Commands print them as one line."""

from typing import Any


class LuigiSwfError(Exception):
    """The base of every error that names a cause the user can fix."""


class ConfigError(LuigiSwfError):
    """A setting is missing or has a bad value."""


class PipelineError(LuigiSwfError):
    """A task cannot be sent, rebuilt or run as it is declared."""


class FormatError(LuigiSwfError):
    """A payload was not written by this library, or by a newer release of it."""


class ServiceError(LuigiSwfError):
    """AWS, or the local server, refused a request or could not be reached."""


class AlreadyRunning(ServiceError):
    """An execution with the same workflow id is open."""

    def __init__(self, message: str, execution: Any, has_same_input: bool) -> None:
        super().__init__(message)
        self.execution = execution
        self.has_same_input = has_same_input


class JobFailed(Exception):
    """For `SwfExternalJob.poll()` to raise: the outside job has ended without success."""
