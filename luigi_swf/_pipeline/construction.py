"""Watch every task that is constructed in a host or in a dry run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport import defaults, instances, parameters, private

_INSTANCES_PER_TASK = 1.5

# The pipeline's own code constructs the tasks, so these cannot be passed along.
_instance_limit: int | None = None
_notes_arguments = False


class TooManyTasks(BaseException):
    """Raised past the limit. It is no Exception, so that it gets past a pipeline's handlers."""


def watch(wf_run_id: str) -> None:
    """Give each new task the run's id and defaults, and note its private values."""
    luigi_internals.set_on_every_task(swf_wf_run_id=wf_run_id, swf_failed_deps=())
    seen = set()

    def watched(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        defaults.pin(cls)
        if cls not in seen:
            seen.add(cls)
            private.keep(private.configured(cls))
        if _instance_limit and len(luigi_internals.made_tasks()) > _instance_limit:
            raise TooManyTasks
        # Luigi's errors about arguments quote them all.
        if parameters.private_names(cls):
            private.keep_arguments(cls, _by_name(cls, args, kwargs))
        task = construct(cls, *args, **kwargs)
        private.keep_arguments(cls, getattr(task, "param_kwargs", {}))
        if cls.swf_wf_run_id is not wf_run_id and "swf_wf_run_id" not in parameters.of_class(cls):
            with suppress(AttributeError):
                task.swf_wf_run_id = wf_run_id
        if instances.has_own_init(cls):
            instances.note_construction(task, _by_name(cls, args, kwargs))
        if _notes_arguments:
            instances.note_arguments(task, _by_name(cls, args, kwargs))
        return task

    construct = luigi_internals.intercept_construction(watched)


def note_arguments_from_now_on() -> None:
    """Note which parameters each constructor is given. Only an attempt that yields needs that."""
    global _notes_arguments
    _notes_arguments = True


@contextmanager
def limited(tasks: int) -> Iterator[None]:
    """Raise TooManyTasks in the block once far more than this many have been constructed."""
    global _instance_limit
    _instance_limit = int(_INSTANCES_PER_TASK * tasks) + 1000
    try:
        yield
    finally:
        _instance_limit = None


def _by_name(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    positional = (name for name, param in parameters.of_class(cls).items() if param.positional)
    return {**dict(zip(positional, args, strict=False)), **kwargs}
