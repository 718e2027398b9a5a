"""Find the classes that a payload names, and import nothing that is not allowed."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import luigi

from luigi_swf import config
from luigi_swf._pipeline import luigi_internals
from luigi_swf.errors import PipelineError

SCRIPT = "__main__"
_ALWAYS_ALLOWED = (
    "luigi.task",
    "luigi.tools.range",
    "luigi_swf._pipeline.backfill",
    "luigi_swf._pipeline.build_wrapper",
)
# Where Python says that a class made with type() comes from.
_NO_MODULE = "abc"

script_names: list[str] = []


def name_the_script(names: list[str]) -> None:
    """Say under which names this process may import the script that launched the workflow."""
    script_names[:] = names


def names_of_this_script() -> list[str]:
    main = sys.modules[SCRIPT]
    if main.__spec__ is not None and not main.__spec__.name.endswith(SCRIPT):
        return [main.__spec__.name]
    path = Path(getattr(main, "__file__", ""))
    if path.suffix != ".py" or path.stem == SCRIPT:
        return []
    parts = [path.stem]
    for folder in path.absolute().parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return list(dict.fromkeys([".".join(parts), path.stem]))


def load_module(name: str) -> ModuleType:
    if name == SCRIPT:
        return _load_script()
    # Importing a package's __main__ would run it as a program.
    if SCRIPT in name.split(".") or not _is_allowed(name):
        raise PipelineError(f"the module {name!r} is not among [swfscheduler] allowed-modules")
    try:
        return sys.modules.get(name) or importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # It is there, but what it imports is not.
            raise
        raise PipelineError(
            f"the worker cannot import {name!r}: deploy it there, or add it to its PYTHONPATH"
        ) from error


def locate(module: str, qualname: str) -> Any:
    return _find(load_module(module), qualname)


def is_reachable(cls: Any) -> bool:
    """Tell whether importing its module is enough to find this very class or function."""
    module = sys.modules.get(getattr(cls, "__module__", ""))
    return _find(module, getattr(cls, "__qualname__", "")) is cls


def name_of(cls: type[luigi.Task]) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    family = cls.get_task_family()
    return name if family == cls.__qualname__ else f"{name}:{family}"


@cache
def task_class(name: str) -> type[luigi.Task]:
    module, qualname, *rest = name.split(":", 2)
    family = rest[0] if rest else qualname
    loaded = None if module == _NO_MODULE else load_module(module)
    found = _find(loaded, qualname)
    if found is not None and not (isinstance(found, type) and issubclass(found, luigi.Task)):
        raise PipelineError(f"{module}.{qualname} is not a Luigi task class")
    if found is None or found.get_task_family() != family:
        found = _registered(loaded.__name__ if loaded else module, family)
    if not (found.__module__ == _NO_MODULE or _is_allowed(found.__module__)):
        raise PipelineError(f"{found.__module__!r} is not among [swfscheduler] allowed-modules")
    return found  # type: ignore[no-any-return]


def _registered(module: str, family: str) -> Any:
    matches = [
        cls
        for cls in luigi_internals.task_classes()
        if cls.__module__ == module
        and luigi_internals.is_found_by_name(cls)
        and cls.get_task_family() == family
    ]
    if len(matches) != 1:
        raise PipelineError(
            f"importing {module!r} gives {len(matches) or 'no'} task classes named {family!r}: "
            "the class of a root or a yielded task must be the only one, and made at import"
        )
    return matches[0]


def _load_script() -> ModuleType:
    for name in script_names:
        try:
            return load_module(name)
        except PipelineError as error:
            if not isinstance(error.__cause__, ModuleNotFoundError):
                raise
    raise PipelineError(
        "it is defined in the script that launched the workflow, and the worker cannot import that "
        f"script as {' or '.join(map(repr, script_names))}: add its folder to the worker's "
        "PYTHONPATH, or move it to a module that is there"
    )


def _find(found: Any, qualname: str) -> Any:
    for part in qualname.split("."):
        found = getattr(found, part, None) if isinstance(found, type | ModuleType) else None
    return found


@cache
def _is_allowed(module: str) -> bool:
    allowed = [prefix.removesuffix(".*") for prefix in config.words("allowed-modules")]
    prefixes = tuple(f"{prefix}." for prefix in (*allowed, *_ALWAYS_ALLOWED))
    return not allowed or f"{module}.".startswith(prefixes)
