"""Luigi's own error mail, to `[email] receiver` and `owner_email`, as one of our notifications."""

from collections.abc import Iterable
from functools import cache

import luigi
import luigi.notifications
import luigi.worker
from luigi.parameter import ParameterException

from luigi_swf.errors import ConfigError
from luigi_swf.notify import Context, Email


class ErrorEmail(Email):
    """Equal for all tasks with the same recipients, so that their failures share a digest."""

    _insignificant: frozenset[str]

    def __init__(self, to: Iterable[str], insignificant: frozenset[str]) -> None:
        super().__init__(to, on=("failure", "retry"))
        vars(self).update(_insignificant=insignificant)

    def subject(self, context: Context) -> str:
        """Luigi's wording, which people's mail filters match."""
        parameters = ", ".join(
            f"{name}={value if len(value) <= 100 else value[:97] + '...'}"
            for name, value in context.parameters.items()
            if name not in self._insignificant
        )
        return f"Luigi: {context.family}({parameters}) FAILED. Host: {context.host or 'none'}"


def error_mail(task: luigi.Task, interactive: bool) -> Email | None:
    """Return the mail that Luigi would send when the task fails, if it would send one."""
    receivers = _receivers(interactive)
    if receivers is None:
        return None
    owner = task.owner_email or ()
    owners = owner if isinstance(owner, list | tuple | set | frozenset) else (owner,)
    to = [name for name in (*receivers, *sorted(map(str, filter(None, owners)))) if name.strip()]
    return ErrorEmail(to, _insignificant(task.__class__)) if to else None


def schedule_mail() -> list[Email]:
    """Luigi tells `[email] receiver` of a task that it cannot schedule."""
    receivers = _receivers(interactive=False)
    return [Email(receivers)] if receivers else []


@cache
def _receivers(interactive: bool) -> tuple[str, ...] | None:
    """Return `[email] receiver`, or None if Luigi's error mail is off."""
    try:
        settings = luigi.notifications.email()
        enabled = luigi.worker.worker().send_failure_email
    except (ValueError, ParameterException) as error:
        raise ConfigError(f"bad [email] or [worker] setting: {error}") from error
    if not enabled or settings.format == "none" or (interactive and not settings.force_send):
        return None
    return (settings.receiver,) if settings.receiver else ()


@cache
def _insignificant(task_class: type[luigi.Task]) -> frozenset[str]:
    return frozenset(name for name, param in task_class.get_params() if not param.significant)
