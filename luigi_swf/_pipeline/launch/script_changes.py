"""Find what a launching script has set in its own process, which no worker would see.

The launcher compares itself with a trial process, which imports the pipeline as a worker does.
Some things cannot be compared, such as the time of the import, a client, or the inside of a
library. For those, the script's source must not show that it sets them.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import luigi

from luigi_swf._pipeline import failures
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.code import loading, script_effects, script_source
from luigi_swf._pipeline.code.script_effects import TASK_METHODS, Effect, Way
from luigi_swf._pipeline.launch import snapshot
from luigi_swf._pipeline.transport import building, imports, origins, private
from luigi_swf._pipeline.transport.imports import SCRIPT
from luigi_swf._protocol.launch import Launch, RunContext
from luigi_swf._protocol.payload import Json, compact
from luigi_swf._text import one_line

_TRIAL = """\
import sys
result, *sys.path[:] = sys.argv[1:]
sys.argv[:] = ["luigi-swf"]
from luigi_swf._pipeline.launch import script_changes
script_changes._try_here(result)
"""
_CHANGED = (
    "the launching script has set {}, or called code that has, and workers would not see that: "
    "use a parameter or a config file, or set it in a module of the pipeline"
)
_NO_TRIAL = (
    "importing the pipeline in a second process, without the script, has failed: {}. So there is "
    "no telling what the script has set. Mend that, or launch with `luigi-swf run`"
)
# A script may set these for its own launch.
_LAUNCHERS_VARIABLES = ("AWS_", "LUIGI_")
_IF_HARMLESS = (
    ". If tasks need nothing of that call, keep its result: `_ = ...`, or `with ... as _`"
)
_IF_MOVED = (
    ". If it has only changed its folder, in which workers look for the config file, name that "
    "file in LUIGI_CONFIG_PATH"
)
# What these set is compared, or travels by itself.
_KNOWN_LIBRARIES = {"luigi", "luigi_swf", "boto3"}
_EACH_PROCESSES_OWN = ("os.environ", "sys.", "logging.")
# What is made from a set may by chance come out alike in a few trials, and otherwise here.
_TRIALS_FOR_SETS = 12
# What our own calls of the pipeline's code have left here, at earlier launches.
_left_by_us: dict[str, set[str]] = defaultdict(set)


class Lost(NamedTuple):
    handlers: list[str]  # a message for each
    refusal: str = ""  # why the launch must not go ahead


class Comparison:
    """Compares the launcher with a trial process.

    Make one before any of the pipeline's code is called for the launch.
    """

    def __init__(self, is_local: bool) -> None:
        self._modules = {name: sys.modules[name] for name in snapshot.own_modules()}
        self._called = snapshot.modules_of(_called_libraries(list(self._modules)))
        self._made, self._ours = snapshot.made_tasks(), self._take()
        # A local run's workers inherit the environment.
        self._variables = [] if is_local else _variables_set_by_script()
        if not is_local:  # Remote workers have their own, so the script's is for its own calls.
            self._ours.pop(snapshot.SESSION, None)

    def _take(self) -> dict[str, str]:
        return snapshot.take(self._modules | self._called)

    def _is_called(self, key: str) -> bool:
        return key.partition(":")[0] in self._called

    def lost(self, launch: Launch, roots: list[luigi.Task], handed: dict[str, str]) -> Lost:
        request: Json = {
            "context": {**vars(launch.context), "defaults": {}, "flags": {}},
            "modules": list(self._modules),
            "called": list(self._called),
            "variables": self._variables,
            "environment": {k: v for k, v in os.environ.items() if k not in self._variables},
        }
        if "error" in (fresh := _first_trial(compact(request))):
            return Lost([], _NO_TRIAL.format(private.secrets.mask(fresh["error"])))
        known = fresh["stages"][0]
        ours = {key: self._ours.get(key, "") for key in self._seen_by_tasks(fresh, roots, known)}
        keys = [k for k, v in ours.items() if v != known.get(k, "") and v not in _left_by_us[k]]
        unclear = [key for key, value in ours.items() if value.startswith(snapshot.VAGUE)]
        # A library makes locks and their like at its first use.
        keys = [k for k in keys if not (self._is_called(k) and ours[k].startswith(snapshot.VAGUE))]
        request |= {"root": [launch.root.id, launch.root.ref, launch.values], "handed": handed}
        request |= {"tasks": [task.task_id for task in self._made], "program": sys.argv[:1]}
        request["methods"] = [
            each for each in TASK_METHODS if each in script_source.called_methods()
        ]
        for number in range(_TRIALS_FOR_SETS):
            if not any(not number or _has_set(key) for key in keys):
                break
            stages = _trial(compact(request)).get("stages", [known])
            keys = [k for k in keys if all(ours[k] != stage.get(k, "") for stage in stages)]
            varying = {
                k for k in keys if known.get(k) != stages[0].get(k) or _is_timely(k, ours[k])
            }
            keys, unclear = [key for key in keys if key not in varying], [*unclear, *varying]
        inside = list(filter(self._is_called, keys))
        changes = self._changes([key for key in keys if key not in inside], fresh)
        refusals = [
            *(_CHANGED.format(n) + _IF_MOVED * n.startswith("the setting") for n in changes),
            *self._unseen(unclear, inside, fresh),
        ]
        for key, value in () if refusals else self._take().items():
            _left_by_us[key].add(value)
        return Lost(fresh["problems"], "".join(refusals[:1]))

    def _changes(self, keys: list[str], fresh: Json) -> list[str]:
        mentioned = set().union(*map(script_source.mentioned_by, fresh["modules"]))
        return [_name(key) for key in keys] + [
            f"the environment variable {name}"
            for name in self._variables
            if name in mentioned and os.environ[name] != fresh["variables"].get(name)
        ]

    def _seen_by_tasks(self, fresh: Json, roots: list[luigi.Task], known: Json) -> list[str]:
        """Leave out the launcher's own modules and tasks, and the script's own variables."""
        below = dict(snapshot.of_tasks(self._made_below(roots)))
        used = script_source.used_by_tasks()

        def is_seen(key: str) -> bool:
            module, _, name = key.partition(":")
            if not module:
                return key in self._ours and (key in below or not name.startswith("the attribute"))
            is_used = module != SCRIPT or re.split("[./]", name)[0] in used
            return module in fresh["compared"] and is_used

        return list(filter(is_seen, self._ours | known))

    def _unseen(self, unclear: list[str], inside: list[str], fresh: Json) -> Iterator[str]:
        """Yield a refusal for each effect on what could not be compared, or inside a library."""
        values = {_name(key) for key in unclear if not self._is_called(key)}
        for effect in script_effects.find(list(self._modules), fresh["modules"]):
            path, library = f"{effect.name}.", effect.name.partition(".")[0]
            hit = [name for name in values if path.startswith(f"{name}.") or name.startswith(path)]
            if effect.way is Way.CALLS:
                hit = [name for name in map(_name, inside) if name.startswith(f"{library}.")]
            if hit or _may_set_a_library(effect, fresh["libraries"]):
                refusal = f"{_CHANGED.format(min(hit, default=effect.name))}. See {effect.place}"
                yield refusal + _IF_HARMLESS * (effect.way is not Way.ASSIGNS)

    def _made_below(self, roots: list[luigi.Task]) -> list[luigi.Task]:
        """Return the tasks below the roots that the script has had in its hands."""
        made = {task.task_id: task for task in self._made if task not in roots}
        found: list[luigi.Task] = []
        stack = list(roots) if any(snapshot.of_tasks(made.values())) else []
        while stack:
            with suppress(Exception):
                deps = [made.pop(dep.task_id) for dep in stack.pop().deps() if dep.task_id in made]
                found += deps
                stack += deps
        return found


def _called_libraries(own: list[str]) -> set[str]:
    calls = [each.name for each in script_effects.find(own, []) if each.way is Way.CALLS]
    return _packages(calls) - _packages(own) - _KNOWN_LIBRARIES - sys.stdlib_module_names


def _may_set_a_library(effect: Effect, used: list[str]) -> bool:
    library = effect.name.partition(".")[0]
    if effect.way is Way.ASSIGNS:
        return library in used and not effect.name.startswith(_EACH_PROCESSES_OWN)
    is_known = library in _KNOWN_LIBRARIES or effect.way is Way.CALLS
    return library in (*used, "sys", "warnings") and not is_known


def _name(key: str) -> str:
    module, _, name = key.partition(":")
    return f"{module}.{name.partition('/')[0]}" if module else name


def _is_timely(key: str, description: str) -> bool:
    """Tell whether a value may differ only because it was made earlier."""
    module, _, name = key.partition(":")
    source = module and origins.named(module, name.partition("/")[0])
    may_be_a_time = "/" not in name or snapshot.TIMELY in description
    return bool(source and (source.reads_clock or source.is_random) and may_be_a_time)


def _has_set(key: str) -> bool:
    module, _, name = key.partition(":")
    return bool(module) and origins.named(module, name.partition("/")[0]).has_set


def _variables_set_by_script() -> list[str]:
    """Name those that it mentions. Others may come from a file that workers load too."""
    import psutil

    at_start, mentioned = psutil.Process().environ(), script_source.mentioned_by(SCRIPT)
    changed = (name for name, value in os.environ.items() if at_start.get(name) != value)
    return [n for n in changed if n in mentioned and not n.startswith(_LAUNCHERS_VARIABLES)]


def _trial(request: str) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        result, environment = Path(folder, "result"), json.loads(request)["environment"]
        command = [sys.executable, "-c", _TRIAL, str(result), *sys.path]
        ran = subprocess.run(command, input=request.encode(), env=environment, capture_output=True)
        ended = {"error": f"it ended with status {ran.returncode}", "has_exited": True}
        found: Json = json.loads(result.read_text()) if result.exists() else ended
    said = (ran.stderr or ran.stdout).decode(errors="replace").strip().rpartition("\n")[2]
    if said and found.get("has_exited"):
        found["error"] += f", after printing {said!r}"
    return found


_first_trial = cache(_trial)


def _try_here(result: str) -> None:
    request = json.load(sys.stdin)
    sys.argv[:] = request.get("program", sys.argv)
    ours = set(sys.modules)
    try:
        problems = loading.import_pipeline(RunContext(**request["context"]))
    except (Exception, SystemExit) as error:
        failed = {"error": _with_place(error), "has_exited": isinstance(error, SystemExit)}
        Path(result).write_text(json.dumps(failed))
        return
    modules = _pipeline_modules(request["modules"])
    sources = sys.modules.keys() & {*modules, *imports.script_names}
    named = (name for each in sources for name in script_source.imported_by(each).values())
    libraries = _packages([*sys.modules.keys() - ours, *named]) - _packages(request["modules"])
    compared = dict(modules)
    for name in request["called"]:
        with suppress(Exception):
            if name.partition(".")[0] in libraries:
                compared[name] = importlib.import_module(name)
    stages = [snapshot.take(compared)]
    with suppress(Exception):  # A first trial has no root.
        private.hand_over(request["handed"])
        root = building.by_value(*request["root"])
        roots = root.members if isinstance(root, Build) else [root]
        stages.append(snapshot.take(compared))
        for method in request["methods"]:
            _call_on_each(method, roots, set(request["tasks"]))
            stages.append(snapshot.take(compared))
    found = {"problems": problems, "modules": list(modules), "stages": stages}
    found |= {"libraries": sorted(libraries), "compared": list(compared)}
    variables = {name: os.environ.get(name) for name in request["variables"]}
    Path(result).write_text(json.dumps({**found, "variables": variables}))


def _packages(modules: list[str]) -> set[str]:
    return {name.partition(".")[0] for name in modules}


def _with_place(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    imported = [f" in {f.filename}, line {f.lineno}" for f in frames if f.name == "<module>"]
    return one_line(failures.describe(error).summary) + "".join(imported[-1:])


def _pipeline_modules(launchers: list[str]) -> dict[str, ModuleType]:
    """Pick those of the launcher's modules that the pipeline imports, at once or as it runs."""
    names = [n for n in snapshot.own_modules() if n in launchers or n in imports.script_names]
    for name in names:
        wanted = {*script_source.imported_by(name).values(), *script_source.mentioned_by(name)}
        for other in set(launchers).intersection(wanted).difference(names, [SCRIPT]):
            with suppress(Exception):
                importlib.import_module(other)
                names.append(other)
    return {SCRIPT if n in imports.script_names else n: sys.modules[n] for n in names}


def _call_on_each(method: str, roots: list[luigi.Task], task_ids: set[str]) -> None:
    stack: list[Any] = list(roots)
    while stack:
        if (task := stack.pop()).task_id in task_ids:
            task_ids.remove(task.task_id)
            with suppress(Exception):
                getattr(task, method)()
                stack += task.deps() if task_ids else ()
