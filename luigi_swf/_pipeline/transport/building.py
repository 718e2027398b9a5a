"""Build a task from its reference, or give a task that was found the values of its plan."""

from collections.abc import Collection

import luigi
from luigi.task import externalize

from luigi_swf._pipeline.transport import (
    defaults,
    imports,
    instances,
    naming,
    parameters,
    private,
    references,
    values,
)
from luigi_swf._protocol.payload import compact
from luigi_swf._protocol.reference import Reference
from luigi_swf.errors import PipelineError


def by_value(
    task_id: str, ref: Reference, large: dict[str, str], lender: luigi.Task | None = None
) -> luigi.Task:
    task = _build(ref, large, lender)
    if task.task_id != task_id and not naming.unsteady(task):
        raise PipelineError(
            f"{task_id} became {task.task_id} when it was built again on the worker: "
            "is the same code deployed everywhere, and are its parameters deterministic?"
        )
    return task


def corrected(
    ref: Reference, large: dict[str, str], lender: luigi.Task | None = None
) -> luigi.Task | None:
    """Build a root or a yielded task with its new defaults, if a retry has brought any."""
    if "defaulted" not in ref or not (outdated := defaults.outdated()):
        return None
    forms = references.forms(ref, large)
    names = [n for n in ref["defaulted"] if n in forms and (n, compact(forms[n][1])) in outdated]
    return _build(ref, large, lender, leave_out=names) if names else None


def as_planned(
    task_id: str, found: luigi.Task, ref: Reference, large: dict[str, str], salt: str
) -> luigi.Task:
    """Return the task that was found, or a copy with the plan's values where they differ.

    Its id says nothing of insignificant, hidden or private values, so those may differ.
    """
    cls, given = type(found), instances.arguments(found)
    params, outdated = parameters.of_class(cls), {text for _, text in defaults.outdated()}
    for name, planned in ref.get("digests", {}).items():
        if name in params and references.digest_of(found, name, salt) != planned:
            raise PipelineError(
                f"{task_id}: on this worker its parameter {name!r} has another value than it was "
                "planned with, and the planned one cannot travel: make the requires() that gives "
                "it deterministic"
            )
    changes = {
        name: references.value_of(params[name], form)
        for name, form in references.forms(ref, large).items()
        if name in given
        and compact(references.form_of(params[name], given[name])) != compact(form)
        and not (outdated and compact(form[1]) in outdated)
    }
    if not changes:
        return found
    task: luigi.Task = cls(**given | changes)
    vars(task).update((name, vars(found)[name]) for name in instances.added_attributes(found))
    return task


def _build(
    ref: Reference,
    large: dict[str, str],
    lender: luigi.Task | None,
    leave_out: Collection[str] = (),
) -> luigi.Task:
    cls = imports.task_class(ref["class"])
    params = parameters.of_class(cls)
    given = {
        name: references.value_of(params.get(name), form)
        for name, form in references.forms(ref, large).items()
        if name not in leave_out
    }
    for name, source in ref.get("lent", {}).items():
        if lender is None or name not in parameters.private_names(cls):
            raise PipelineError(f"{name!r} is not a private parameter of {ref['class']}")
        given[name] = lender.param_kwargs[source]
    for name in ref.get("private", ()):
        if (text := private.handed.get(name + ref.get("handed_as", ""))) is None:
            raise PipelineError(f"the private parameter {name!r} was not handed to this worker")
        given[name] = params[name].parse(text)
    task: luigi.Task = cls(**given)
    for name, data in ref.get("options", {}).items():
        if not instances.is_option(name):
            raise PipelineError(f"a payload may not set the attribute {name!r}")
        setattr(task, name, values.decode(data))
    return externalize(task) if ref.get("external") else task
