"""Describe a task so that another machine can build it again. Nothing is pickled.

By value: `class`, and the typed `values` of its parameters. `texts` holds those that only their
own Parameter can parse, and `lent` those private ones that equal a parameter of the anchor.

By origin: the task lies `depth` steps of `requires()` below its anchor, the first of them along
`path`. This is for what would lose something by value.
"""

from dataclasses import dataclass
from typing import Any

import luigi

from luigi_swf._pipeline import imports, instances, parameters, values
from luigi_swf._protocol.payload import Json
from luigi_swf.errors import PipelineError

_PATH_STEPS = 12
_STEP_CHARS = 6
_BULKY_CHARS = 2_000


@dataclass(frozen=True, slots=True)
class Origin:
    anchor: str
    depth: int = 0
    path: tuple[str, ...] = ()

    def down_to(self, task_id: str) -> "Origin":
        path = (*self.path, step(task_id))[:_PATH_STEPS]
        return Origin(self.anchor, self.depth + 1, path)

    @classmethod
    def of(cls, task_id: str, refs: dict[str, Json]) -> "Origin":
        ref = refs[task_id]["ref"] if task_id in refs else {}
        if "depth" not in ref:
            return cls(task_id)
        return cls(refs[task_id]["anchor"], ref["depth"], tuple(ref["path"]))


def step(task_id: str) -> str:
    return task_id[-_STEP_CHARS:]


def may_be_set(attribute: str) -> bool:
    """Any other attribute might steer the task's code, which whoever launches must not."""
    return attribute.startswith("swf_") or attribute in ("priority", "resources", "worker_timeout")


def is_external(task: luigi.Task) -> bool:
    run: object = task.run
    return run is None or run is NotImplemented


def exact(task: luigi.Task) -> Json | None:
    """Describe a task by value, or return None if that would lose something."""
    cls = _declared_class(task)
    if not imports.is_reachable(cls):
        return None
    if not all(parameters.is_configured(task, name) for name in parameters.private_names(cls)):
        return None
    ref = _by_value(task, must=False)
    return ref if ref and len(str(ref)) <= _BULKY_CHARS else None


def by_origin(task: luigi.Task, origin: Origin, wired: list[str]) -> Json:
    ref: Json = {"depth": origin.depth, "path": list(origin.path)}
    if attributes := _plainly_wired(wired):
        ref["wired"] = attributes
    # The id vouches for neither insignificant nor hidden values.
    for name, param in parameters.of_class(type(task)).items():
        is_private = name in parameters.private_names(type(task))
        if not is_private and not (param.significant and param.visibility == 0):
            try:
                encoded = values.encode(task.param_kwargs[name])
            except values.Unencodable:
                continue
            if len(str(encoded)) <= _BULKY_CHARS:
                ref.setdefault("values", {})[name] = encoded
    return ref


def standalone(task: luigi.Task, wired: list[str], lender: luigi.Task | None = None) -> Json:
    """Describe a task that no `requires()` returns: a root, or one that `lender` yielded.

    The names under `private` are those whose values the caller must see to.
    """
    ref = _by_value(task, must=True) or {}
    for name in _plainly_wired(wired):
        try:
            if not may_be_set(name):
                raise values.Unencodable
            ref.setdefault("options", {})[name] = values.encode(getattr(task, name))
        except values.Unencodable:
            raise PipelineError(
                f"{task.task_id}: the attribute {name!r} was set on the instance and cannot travel "
                "to a worker: make it a parameter, or set it in the class"
            ) from None
    lendable = parameters.private_names(type(lender)) if lender else ()
    for name in parameters.private_names(type(task)):
        if parameters.is_configured(task, name):
            continue
        value = task.param_kwargs[name]
        sources = [n for n in lendable if parameters.is_same(getattr(lender, n), value)]
        if sources:
            ref.setdefault("lent", {})[name] = sources[0]
        else:
            ref.setdefault("private", []).append(name)
    return ref


def _plainly_wired(wired: list[str]) -> list[str]:
    """Leave out what is more likely a task's own cache than its parent's doing."""
    return [name for name in wired if not name.startswith("_")]


def _declared_class(task: luigi.Task) -> type[luigi.Task]:
    """See through the copy that `externalize` makes of a class."""
    cls = type(task)
    while vars(cls).get("_visible_in_registry") is False and "__wrapped__" in vars(cls):
        cls = vars(cls)["__wrapped__"]
    return cls


def _by_value(task: luigi.Task, must: bool) -> Json | None:
    cls = _declared_class(task)
    ref: Json = {"class": imports.name_of(cls)}
    if is_external(task) and cls.run is not None:
        ref["external"] = True
    for name, value in instances.arguments(task).items():
        if name in parameters.private_names(cls):
            continue
        param = parameters.of_class(cls)[name]
        if form := _form(param, value):
            ref.setdefault(form[0], {})[name] = form[1]
        elif not must:
            return None
        elif not parameters.is_configured(task, name):
            ref.setdefault("texts", {})[name] = _as_luigi_sends(task, name, param, value)
    return ref


def _form(param: Any, value: Any) -> tuple[str, Any] | None:
    """Find a form from which the constructor arrives at this very value."""
    is_luigis = type(param).__module__ == "luigi.parameter"
    try:
        if is_luigis or parameters.is_same(param.normalize(value), value):
            return "values", values.encode(value)
    except Exception:
        pass
    try:
        text = param.serialize(value)
        if isinstance(text, str) and parameters.is_same(param.normalize(param.parse(text)), value):
            return "texts", text
    except Exception:
        pass
    return None


def _as_luigi_sends(task: luigi.Task, name: str, param: Any, value: Any) -> str:
    """Accept a value without a working `==` if it comes back with its type and its text."""
    try:
        text = param.serialize(value)
        again = param.normalize(param.parse(text))
        if type(again) is type(value) and param.serialize(again) == text:
            return str(text)
    except Exception:
        pass
    raise PipelineError(
        f"{task.task_id}: the {type(value).__name__} in its parameter {name!r} cannot travel to a "
        "worker: use a Parameter subclass whose parse() undoes its serialize()"
    )
