"""Write references that release 1.0.0 can read, for the executions that it launched.

Its workers do not read the history. So a task that would lose something by value is described by
its origin: it lies `depth` steps of `requires()` below its anchor, the first of them along `path`.
"""

from dataclasses import dataclass

from luigi_swf._pipeline import parameters
from luigi_swf._pipeline.planner import Found
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Finding

_PATH_STEPS = 12
_STEP_CHARS = 6
_BULKY_CHARS = 2_000


@dataclass(frozen=True, slots=True)
class _Origin:
    anchor: str
    depth: int = 0
    path: tuple[str, ...] = ()

    def down_to(self, task_id: str) -> "_Origin":
        path = (*self.path, task_id[-_STEP_CHARS:])[:_PATH_STEPS]
        return _Origin(self.anchor, self.depth + 1, path)


def rewrite(plan: dict[str, Found], known: dict[str, Json]) -> None:
    """Change the plan's references in place. `known` holds those of the job's own tasks."""
    replayed = _at_or_above_wiring(plan)
    nearest: dict[str, _Origin] = {}
    from_top: dict[str, _Origin] = {}
    for task_id, found in plan.items():
        entry = found.entry
        if entry.finding is Finding.COMPLETE:
            continue
        if found.parent is None:
            nearest[task_id] = from_top[task_id] = _origin_of(task_id, known)
            continue
        above, origin = found.parent.entry.id, None
        if task_id in replayed:
            origin = from_top[task_id] = from_top[above].down_to(task_id)
        elif "partial" in entry.ref or len(str(entry.ref)) > _BULKY_CHARS:
            origin = nearest[above].down_to(task_id)
        if origin:
            entry.ref, entry.anchor = _by_origin(found, origin), origin.anchor
        nearest[task_id] = origin or _Origin(task_id)


def _origin_of(task_id: str, known: dict[str, Json]) -> _Origin:
    ref = known[task_id]["ref"] if task_id in known else {}
    if "depth" not in ref:
        return _Origin(task_id)
    return _Origin(known[task_id]["anchor"], ref["depth"], tuple(ref["path"]))


def _by_origin(found: Found, origin: _Origin) -> Json:
    params = parameters.of_class(type(found.task))
    values = {
        name: data
        for name, data in found.entry.ref.get("values", {}).items()
        if not (params[name].significant and params[name].visibility == 0)
        and len(str(data)) <= _BULKY_CHARS
    }
    wired = [name for name in found.wired if not name.startswith("_")]
    return {"depth": origin.depth, "path": list(origin.path), "wired": wired, "values": values}


def _at_or_above_wiring(plan: dict[str, Found]) -> set[str]:
    dependants: dict[str, list[str]] = {}
    for task_id, found in plan.items():
        for dep_id in found.entry.deps:
            dependants.setdefault(dep_id, []).append(task_id)
    stack = [task_id for task_id, found in plan.items() if found.wired]
    replayed = set(stack)
    while stack:
        fresh = set(dependants.get(stack.pop(), ())) - replayed
        replayed |= fresh
        stack += fresh
    return replayed
