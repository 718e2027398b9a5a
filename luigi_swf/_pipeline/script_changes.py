"""Find what a launching script has done in its own process that no worker would see.

The launcher compares itself with a trial process, which imports the pipeline as a worker does.
That takes a moment, so it is done only if there is a sign of such a change.
"""

import ast
import inspect
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import luigi
from luigi.task_register import Register

from luigi_swf import config
from luigi_swf._pipeline import (
    declarations,
    handlers,
    imports,
    instances,
    loading,
    rebuilding,
    values,
)
from luigi_swf._protocol.launch import Launch, RunContext
from luigi_swf._protocol.payload import Json, compact

_TRIAL = """\
import sys
result, *sys.path[:] = sys.argv[1:]
from luigi_swf._pipeline import script_changes
script_changes._try_here(result)
"""
_USUAL_FILES = ("client.cfg", "luigi.cfg", "luigi.toml")


class Lost(NamedTuple):
    handlers: list[str]  # a message for each
    changes: list[str]  # the names of settings and attributes


def find(launch: Launch, roots: list[luigi.Task], handed: dict[str, str]) -> Lost:
    context, suspects = launch.context, _suspects(roots)
    if not suspects and all(map(handlers.is_plain, context.handlers)):
        return Lost([], [])
    request = {
        "context": vars(context),
        "root": [launch.root.id, launch.root.ref, launch.values],
        "handed": handed,
        "tasks": {task.task_id: None for task in _instances()},
        "has_instances": any(name.startswith("the attribute") for name in suspects),
    }
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        command = [sys.executable, "-c", _TRIAL, str(result), *sys.path]
        subprocess.run(command, input=json.dumps(request).encode(), capture_output=True)
        if not result.exists():
            return Lost([], [])  # The import fails, and the workflow will say so.
        problems, theirs = json.loads(result.read_text())
    return Lost(problems, [name for name, value in suspects.items() if theirs.get(name) != value])


def _try_here(result: str) -> None:
    request = json.load(sys.stdin)
    problems = loading.import_pipeline(RunContext(**request["context"]))
    rebuilding.handed.update(request["handed"])
    # The script may have made these calls too, and they may set attributes.
    with suppress(Exception):
        stack, wanted = [rebuilding.by_value(*request["root"])], request["tasks"]
        while stack and request["has_instances"]:
            if (task := stack.pop()).task_id in wanted:
                del wanted[task.task_id]
                for call in (
                    task.output,
                    task.complete,
                    lambda task=task: stack.extend(task.deps()),
                ):
                    with suppress(Exception):
                        call()
    Path(result).write_text(json.dumps([problems, _suspects([], is_trial=True)]))


def _suspects(roots: list[luigi.Task], is_trial: bool = False) -> Json:
    """The pipeline's own code changes things too, so only what the script names is suspected."""
    found: Json = {}
    names = set() if is_trial else _names_in_script()
    sets_config = is_trial or not names.isdisjoint(("get_config", "add_config_path"))
    for (section, key), value in _changed_settings().items() if sets_config else ():
        found[f"the setting [{section}] {key}"] = value
    for cls in Register._reg:
        for name, value in _changed_class_attributes(cls).items():
            if is_trial or name in names:
                found[f"{cls.__name__}.{name}"] = value
    below = {} if is_trial else _already_made_below(roots, names)
    for task in _instances() if is_trial else below.values():
        for name in instances.added_attributes(task):
            if is_trial or name in names:
                found[f"the attribute {name!r} of {task.task_id}"] = True
    return found


def _names_in_script() -> set[str]:
    """Return the attributes that the script may assign, and the functions that it calls."""
    names = set()
    with suppress(OSError, SyntaxError, TypeError):
        for node in ast.walk(ast.parse(inspect.getsource(sys.modules[imports.SCRIPT]))):
            match node:
                case ast.Attribute(ctx=ast.Store()):
                    names.add(node.attr)
                case ast.Call(func=ast.Name(id="setattr"), args=[_, ast.Constant(value=name), _]):
                    names.add(str(name))
                case ast.Call():
                    names.add(ast.unparse(node.func).rpartition(".")[2])
    return names


def _changed_settings() -> dict[tuple[str, str], str]:
    """Compare Luigi's config with its files. One that the script has added is a change too."""
    current: Any = luigi.configuration.get_config()
    fresh = type(current)()
    usual = [
        path for path in current._config_paths if path.removeprefix("/etc/luigi/") in _USUAL_FILES
    ]
    fresh.read([*usual, *filter(None, [os.environ.get("LUIGI_CONFIG_PATH")])])
    ours, theirs = _settings(current), _settings(fresh)
    # Our own settings are the launcher's business.
    return {k: v for k, v in ours.items() if theirs.get(k) != v and k[0] != config.SECTION}


def _settings(parser: Any) -> dict[tuple[str, str], str]:
    tables = getattr(parser, "data", None) or getattr(parser, "_sections", {})
    return {
        (name, key): str(value) for name, table in tables.items() for key, value in table.items()
    }


def _changed_class_attributes(cls: type) -> Json:
    """Return the plain attributes that the class's own body does not give these values."""
    if cls.__module__.partition(".")[0] in ("luigi", "luigi_swf") or not imports.is_reachable(cls):
        return {}
    changed, body = {}, declarations.class_body(cls)
    for name, value in vars(cls).items():
        with suppress(values.Unencodable, ValueError):
            data = compact(values.encode(value))
            written = getattr(body[name][-1], "value", None) if name in body else None
            if name not in body or (written and ast.literal_eval(written) != value):
                changed[name] = data
    return changed


def _already_made_below(roots: list[luigi.Task], names: set[str]) -> dict[str, luigi.Task]:
    """Return the tasks below the roots that the script has had in its hands."""
    made = {task.task_id: task for task in _instances() if task not in roots}
    if all(names.isdisjoint(instances.added_attributes(task)) for task in made.values()):
        return {}
    found, stack = {}, list(roots)
    while stack:
        with suppress(Exception):
            for dep in stack.pop().deps():
                if dep.task_id in made and dep.task_id not in found:
                    found[dep.task_id] = dep
                    stack.append(dep)
    return found


def _instances() -> list[luigi.Task]:
    register: Any = Register
    made = (register._Register__instance_cache or {}).values()
    return [task for task in made if not isinstance(task, luigi.Config) and task.initialized()]
