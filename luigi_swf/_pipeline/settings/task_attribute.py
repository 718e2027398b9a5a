"""Read an optional attribute of a task. Importing this does not load Luigi."""

from typing import TYPE_CHECKING, Any

from luigi_swf.errors import PipelineError

if TYPE_CHECKING:
    import luigi


def read(task: "luigi.Task", name: str, raising: type[Exception] = PipelineError) -> Any:
    """Return the value, or None if the task has no such attribute."""
    try:
        return getattr(task, name)
    except Exception as error:
        # A property that raises AttributeError must not pass for an absent attribute.
        if isinstance(error, AttributeError) and not hasattr(type(task), name):
            return None
        raise raising(f"{task.task_id}: {name} raised {type(error).__name__}: {error}") from error
