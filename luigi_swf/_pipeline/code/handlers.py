"""Give workers the Luigi event handlers that a launching script has registered.

A handler travels by name: the worker imports its module, and registers it if that has not.
"""

import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import luigi

from luigi_swf._pipeline import failures, luigi_internals
from luigi_swf._pipeline.code import script_source
from luigi_swf._pipeline.transport import imports

Handler = dict[str, str]


def of_this_script() -> list[Handler]:
    # Importing a script without `if __name__ == "__main__"` would do all its work again.
    is_importable = script_source.guarded_nodes() and imports.names_of_this_script()
    found = []
    for cls, event, function in _registered():
        module, name = getattr(function, "__module__", None) or "", _name_of(function)
        handler = {"label": _label(cls, event, function), "event": event, "module": module}
        if imports.is_reachable(function) and imports.is_reachable(cls):
            handler |= {"function": name, "class": f"{cls.__module__}:{cls.__qualname__}"}
        found.append(handler | ({"script": "importable"} if is_importable else {}))
    return sorted(found, key=str)


def is_plain(handler: Handler) -> bool:
    """Tell whether any worker that has the handler's module can register it."""
    return "function" in handler and imports.SCRIPT not in handler["module"] + handler["class"]


def install(handlers: list[Handler]) -> list[str]:
    """Register them in this process, and return a message for each that could not be."""
    reasons = {}

    def missing() -> list[Handler]:
        present = Counter(_label(*each) for each in _registered())
        wanted = Counter(each["label"] for each in handlers)
        return [each for each in handlers if wanted[each["label"]] > present[each["label"]]]

    for step in (_from_its_module, _from_the_script):
        for handler in missing():
            try:
                step(handler)
            except (Exception, SystemExit) as error:
                reasons[handler["label"]] = failures.describe(error).summary
    advice = "define and register it at the top level of a module that they can import"
    labels = dict.fromkeys(each["label"] for each in missing())
    return [f"Workers cannot have {label}: {reasons.get(label, advice)}" for label in labels]


def _from_its_module(handler: Handler) -> None:
    if is_plain(handler):
        _register(handler)
    elif handler["module"] not in (imports.SCRIPT, ""):
        imports.load_module(handler["module"])


def _from_the_script(handler: Handler) -> None:
    if "script" in handler and not is_plain(handler):
        imports.load_module(imports.SCRIPT)
        if "function" in handler:
            _register(handler)


def _register(handler: Handler) -> None:
    cls = imports.locate(*handler["class"].split(":"))
    function = imports.locate(handler["module"], handler["function"])
    # Whoever may launch a workflow must not thereby call just anything.
    is_function = inspect.isfunction(function) and function.__module__.partition(".")[0] not in (
        sys.stdlib_module_names
    )
    if is_function and isinstance(cls, type) and issubclass(cls, luigi.Task):
        cls.event_handler(handler["event"])(function)


def _registered() -> Iterator[tuple[type, str, Any]]:
    for cls, by_event in luigi_internals.event_handlers().items():
        for event, functions in by_event.items():
            yield from ((cls, str(event), function) for function in functions)


def _label(cls: type, event: str, function: Any) -> str:
    return f"the handler {_name_of(function)} for {event} on {cls.__qualname__}"


def _name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))
