"""Write a task's `Reference`. `building.py` reads it."""

import json
from collections.abc import Collection
from typing import Any

import luigi

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport import imports, instances, parameters, private, values
from luigi_swf._protocol.limits import PLAN_VALUE_CHARS, TASK_VALUE_CHARS
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import compact
from luigi_swf._protocol.reference import FormName, Reference
from luigi_swf.errors import PipelineError

_INLINE_CHARS = 2_000
_FORMS: tuple[FormName, ...] = ("values", "texts")


class LargeValues:
    """Collects a plan's large values, so that each is stored once and no job has to carry it."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self._chars = 0

    def move_out(self, ref: Reference) -> list[str]:
        """Shrink a reference. Return the names of the values that are past the limits."""
        if len(compact(ref)) <= _INLINE_CHARS:
            return []
        texts = {n: compact([form, v]) for form in _FORMS for n, v in ref.get(form, {}).items()}
        left, moved, too_large = sum(map(len, texts.values())), 0, []
        for name, text in sorted(texts.items(), key=lambda item: -len(item[1])):
            if left <= _INLINE_CHARS:
                break
            left -= len(text)
            for form in _FORMS:
                ref.get(form, {}).pop(name, None)
            key = digest([text], 32)
            more = 0 if key in self.texts else len(text)
            if moved + len(text) > TASK_VALUE_CHARS or self._chars + more > PLAN_VALUE_CHARS:
                too_large.append(name)
                continue
            moved, self._chars = moved + len(text), self._chars + more
            self.texts.setdefault(key, text)
            ref.setdefault("large", {})[name] = key
        return too_large


def forms(ref: Reference, large: dict[str, str]) -> dict[str, Any]:
    """Return, for each parameter in a reference, its form and its data."""
    small = {name: [form, data] for form in _FORMS for name, data in ref.get(form, {}).items()}
    return small | {name: json.loads(large[key]) for name, key in ref.get("large", {}).items()}


def is_external(task: luigi.Task) -> bool:
    run: object = task.run
    return run is None or run is NotImplemented


def required(task: luigi.Task, wired: list[str], large: LargeValues, salt: str) -> Reference:
    """Describe a task that a `requires()` has returned."""
    cls = luigi_internals.declared_class(task)
    ref, left_out = _by_value(task)
    left_out += large.move_out(ref)
    left_out += [n for n in parameters.private_names(cls) if not parameters.is_configured(task, n)]
    if left_out or not imports.is_reachable(cls):
        ref["partial"] = True
    if left_out:
        ref["digests"] = {name: digest_of(task, name, salt) for name in left_out}
    if wired:
        ref["wired"] = wired
    return ref


def digest_of(task: luigi.Task, name: str, salt: str) -> str:
    text = parameters.stable_text(task, name)
    is_private = name in parameters.private_names(type(task))
    return private.digest(text, salt) if is_private else digest([private.without_own(text)])


def standalone(
    task: luigi.Task,
    wired: list[str],
    large: LargeValues | None = None,
    defaulted: Collection[str] = (),
    lender: luigi.Task | None = None,
) -> Reference:
    """Describe a root, or a task that `lender` has yielded.

    The caller must see to whatever is named under `private` and `wired`.
    """
    ref, left_out = _by_value(task)
    for name in left_out:
        if not parameters.is_configured(task, name):
            ref.setdefault("texts", {})[name] = _as_luigi_sends(task, name)
    if large and (too_large := large.move_out(ref)):
        raise PipelineError(
            f"{task.task_id}: its parameter {too_large[0]!r} is too large. The limits are "
            f"{TASK_VALUE_CHARS:,} bytes of JSON for a task and {PLAN_VALUE_CHARS:,} for a yield: "
            "pass a path to the data instead"
        )
    for name in wired:
        try:
            if not instances.is_option(name):
                raise values.Unencodable
            data = values.encode(getattr(task, name))
            ref.setdefault("options", {})[name] = data
        except values.Unencodable:
            ref.setdefault("wired", []).append(name)
    if defaulted:
        ref["defaulted"] = list(defaulted)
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


def attribute_cannot_travel(task_id: str, name: str) -> PipelineError:
    return PipelineError(
        f"{task_id}: the attribute {name!r} was set on the instance and cannot travel "
        "to a worker: make it a parameter, or set it in the class"
    )


def _by_value(task: luigi.Task) -> tuple[Reference, list[str]]:
    """Return the class and the public values, and the names of those that have no form."""
    cls = luigi_internals.declared_class(task)
    ref: Reference = {"class": imports.name_of(cls)}
    left_out = []
    if is_external(task) and cls.run is not None:
        ref["external"] = True
    for name, value in instances.arguments(task).items():
        if name in parameters.private_names(cls):
            continue
        if form := form_of(parameters.of_class(cls)[name], value):
            ref.setdefault(form[0], {})[name] = form[1]
        else:
            left_out.append(name)
    return ref, left_out


def form_of(param: Any, value: Any) -> tuple[FormName, Any] | None:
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


def value_of(param: Any, form: list[Any]) -> Any:
    """Undo `form_of`."""
    return values.decode(form[1]) if form[0] == "values" else param.parse(form[1])


def _as_luigi_sends(task: luigi.Task, name: str) -> str:
    """Accept a value without a working `==` if it comes back with its type and its text."""
    param, value = parameters.of_class(type(task))[name], instances.arguments(task)[name]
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
