"""Find what a launching script has set in its own process, which no worker would see.

The launcher compares itself with a trial process, which imports the pipeline as a worker does.
Some values cannot be compared, such as the time of the import or a library's client. Those count
as set if the script's source assigns them.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import luigi

from luigi_swf._pipeline import declarations, imports, loading, rebuilding, script_source, snapshot
from luigi_swf._pipeline.imports import SCRIPT
from luigi_swf._pipeline.stand_in import Build
from luigi_swf._protocol.launch import Launch, RunContext
from luigi_swf._protocol.payload import Json, compact

_TRIAL = """\
import sys
result, *sys.path[:] = sys.argv[1:]
sys.argv[:] = ["luigi-swf"]
from luigi_swf._pipeline import script_changes
script_changes._try_here(result)
"""
# A script may set these for its own launch.
_LAUNCHERS_VARIABLES = ("AWS_", "LUIGI_")
# The script may call these of a task, and they may fill caches and set attributes.
_METHODS = ("requires", "deps", "input", "output", "complete")
# What our own calls of the pipeline's code have left here, at earlier launches.
_left_by_us: dict[str, set[str]] = defaultdict(set)


class Lost(NamedTuple):
    handlers: list[str]  # a message for each
    changes: list[str]  # the names of settings, globals and attributes


class Comparison:
    """Make one before any of the pipeline's code is called for the launch."""

    def __init__(self, is_local: bool) -> None:
        self._modules = {name: sys.modules[name] for name in snapshot.own_modules()}
        self._made, self._ours = snapshot.made_tasks(), snapshot.take(self._modules)
        # A local run's workers inherit the environment.
        self._variables = [] if is_local else _variables_set_by_script()

    def lost(self, launch: Launch, roots: list[luigi.Task], handed: dict[str, str]) -> Lost:
        request: Json = {
            "context": {**vars(launch.context), "defaults": {}, "flags": {}},
            "modules": list(self._modules),
            "variables": self._variables,
            "environment": {k: v for k, v in os.environ.items() if k not in self._variables},
        }
        if not (fresh := _first_trial(compact(request))):
            return Lost([], [])  # The import fails, and the workflow will say so.
        ours = self._seen_by_tasks(fresh, roots)
        known = fresh["stages"][0]
        keys = [k for k, v in ours.items() if v != known.get(k) and v not in _left_by_us[k]]
        if keys:
            request["root"] = [launch.root.id, launch.root.ref, launch.values]
            request |= {"handed": handed, "tasks": [task.task_id for task in self._made]}
            request["methods"] = [m for m in _METHODS if m in script_source.called_methods()]
            stages = _trial(compact(request)).get("stages", [known])
            keys = [key for key in keys if _is_set(key, ours[key], known, stages)]
        keys += (k for k, v in ours.items() if v.startswith(snapshot.VAGUE) and _is_assigned(k))
        changes = [key.replace(":", ".", 1).removeprefix(".") for key in keys]
        mentioned = set().union(*map(script_source.mentioned_by, fresh["modules"]))
        changes += (
            f"the environment variable {name}"
            for name in self._variables
            if name in mentioned and os.environ[name] != fresh["variables"][name]
        )
        for key, value in () if changes else snapshot.take(self._modules).items():
            _left_by_us[key].add(value)
        return Lost(fresh["problems"], changes)

    def _seen_by_tasks(self, fresh: Json, roots: list[luigi.Task]) -> dict[str, str]:
        """Leave out the launcher's own modules and tasks, and the script's variables."""
        below, seen = dict(snapshot.of_tasks(self._made_below(roots))), {}
        for key, value in self._ours.items():
            module, _, name = key.partition(":")
            if not module:
                is_seen = key in below or name.startswith("the setting")
            elif module == SCRIPT:
                is_seen = key.partition(".")[0] in fresh["stages"][0]
            else:
                is_seen = module in fresh["modules"]
            if is_seen:
                seen[key] = value
        return seen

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


def _is_set(key: str, value: str, known: dict[str, str], stages: list[dict[str, str]]) -> bool:
    """Judge a value that differs from the first trial's, by a second one."""
    if any(value == stage.get(key) for stage in stages):
        return False
    module, _, name = key.partition(":")
    varies = known.get(key) != stages[0].get(key) or (module and declarations.varies(module, name))
    return _is_assigned(key) if varies else True


def _is_assigned(key: str) -> bool:
    return not key.startswith(":") and script_source.assigns(key.replace(":", "."))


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
        subprocess.run(command, input=request.encode(), env=environment, capture_output=True)
        return dict(json.loads(result.read_text())) if result.exists() else {}


_first_trial = cache(_trial)


def _try_here(result: str) -> None:
    request = json.load(sys.stdin)
    problems = loading.import_pipeline(RunContext(**request["context"]))
    modules = _pipeline_modules(request["modules"])
    stages = [snapshot.take(modules)]
    with suppress(Exception):  # A first trial has no root.
        rebuilding.handed.update(request["handed"])
        root = rebuilding.by_value(*request["root"])
        roots = root.members if isinstance(root, Build) else [root]
        stages.append(snapshot.take(modules))
        for method in request["methods"]:
            _call_on_each(method, roots, set(request["tasks"]))
            stages.append(snapshot.take(modules))
    found = {"problems": problems, "modules": list(modules), "stages": stages}
    variables = {name: os.environ.get(name) for name in request["variables"]}
    Path(result).write_text(json.dumps({**found, "variables": variables}))


def _pipeline_modules(launchers: list[str]) -> dict[str, ModuleType]:
    """Pick those of the launcher's modules that the pipeline imports, at once or as it runs."""
    names = [n for n in snapshot.own_modules() if n in launchers or n in imports.script_names]
    for name in names:
        for other in set(script_source.imported_by(name).values()).difference(names):
            with suppress(Exception):
                if other in launchers and importlib.import_module(other):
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
