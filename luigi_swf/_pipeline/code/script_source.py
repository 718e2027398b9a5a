"""Read from source code what a launching script assigns, and what a module imports or mentions."""

import ast
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from luigi_swf._pipeline.transport.imports import SCRIPT

# What such a method does to a library's object cannot be seen, so the call counts as an assignment.
_SETTER = re.compile(r"\.(configure|set|update|init|bind|register|mount|fill)(_\w+)?$")


def imported_by(module: str) -> dict[str, str]:
    """Map the names that a module's imports bind, in its functions too, to their full names."""
    found: dict[str, str] = {}
    for node in _nodes(module):
        if isinstance(node, ast.Import):
            found |= {each.asname or each.name: each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            with suppress(ImportError):
                source = importlib.util.resolve_name(relative, sys.modules[module].__package__)
                found |= {each.asname or each.name: f"{source}.{each.name}" for each in node.names}
                found[f"from {source}"] = source
    return found


def mentioned_by(module: str) -> set[object]:
    """Return a module's constants, and the names of its keyword arguments."""
    constants = (node.value for node in _nodes(module) if isinstance(node, ast.Constant))
    return {*constants, *(node.arg for node in _nodes(module) if isinstance(node, ast.keyword))}


def called_methods() -> set[str]:
    calls = (node.func for node in _nodes(SCRIPT) if isinstance(node, ast.Call))
    return {each.attr for each in calls if isinstance(each, ast.Attribute)}


def used_by_tasks() -> set[str]:
    """Name the script's globals that its classes and decorated functions use, however deep."""
    tops = {n.name: n for n in _nodes(SCRIPT) if isinstance(n, ast.ClassDef | ast.FunctionDef)}
    stack = [name for name, n in tops.items() if isinstance(n, ast.ClassDef) or _is_handler(n)]
    found = set(stack)
    while stack:
        nodes = list(ast.walk(tops[stack.pop()]))
        names = {each.id for each in nodes if isinstance(each, ast.Name)}
        fresh = names - _local_names(nodes) - found
        found |= fresh
        stack += fresh & tops.keys()
    return found


def _is_handler(function: ast.FunctionDef) -> bool:
    return any("event_handler" in ast.unparse(each) for each in function.decorator_list)


def guarded_nodes() -> set[ast.AST]:
    """Return what stands under the script's `if __name__ == "__main__"`."""
    tests = (node for node in _nodes(SCRIPT) if isinstance(node, ast.If))
    return {
        node for each in tests if "__name__" in ast.unparse(each.test) for node in ast.walk(each)
    }


def assigned_by(module: str, own: list[str]) -> Iterator[str]:
    """Name in full what it assigns in other modules, itself or by calling a function of theirs."""
    imported, guarded = imported_by(module), guarded_nodes()
    classes = (node for node in _nodes(module) if isinstance(node, ast.ClassDef))
    in_classes = {node for each in classes for node in ast.walk(each)}
    for node, path, is_call in _stores_and_calls(_nodes(module)):
        first, dot, rest = path.partition(".")
        if first in imported and not isinstance(node, ast.Name):
            name = imported[first] + dot + rest
        elif first in sys.modules and dot:  # as after `import package.module`
            name = path
        elif node in guarded:  # Workers run the rest of the script themselves.
            name = f"{SCRIPT}.{path}"
        else:
            continue
        # A class may be a task, whose calls are made on the workers too.
        yield from _globals_set_by(name, own, node not in in_classes) if is_call else ()
        if not is_call or _SETTER.search(name):
            yield name


def _stores_and_calls(nodes: list[ast.AST]) -> Iterator[tuple[ast.AST, str, bool]]:
    """Yield each with the dotted name that it assigns or calls, and whether it calls."""
    for node in nodes:
        is_call = isinstance(node, ast.Call)
        if is_call or isinstance(getattr(node, "ctx", None), ast.Store):
            path = re.split(r"[(\[]", ast.unparse(node))[0]
            if isinstance(node, ast.Call) and re.search(r"\b(setattr|patch(\.object)?)$", path):
                path = ".".join(ast.unparse(arg).strip("'") for arg in node.args[:2])
                is_call = False
            yield node, path, is_call


def _globals_set_by(function: str, own: list[str], with_setters: bool) -> Iterator[str]:
    module, _, name = function.rpartition(".")
    for node in _nodes(module) if module in own else ():
        if isinstance(node, ast.FunctionDef) and node.name == name:
            local = _local_names(body := list(ast.walk(node)))
            yield from (f"{module}.{each}" for each in _declared_global(body))
            for _node, path, is_call in _stores_and_calls(body) if with_setters else ():
                if path.partition(".")[0] not in local and (not is_call or _SETTER.search(path)):
                    yield f"{module}.{path}"


def _declared_global(nodes: list[ast.AST]) -> set[str]:
    return {name for each in nodes if isinstance(each, ast.Global) for name in each.names}


def _local_names(nodes: list[ast.AST]) -> set[str]:
    names = (each for each in nodes if isinstance(each, ast.Name))
    local = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    local |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    return local - _declared_global(nodes)


@cache
def _nodes(module: str) -> list[ast.AST]:
    if getattr(sys.modules[module], "__file__", None):  # Else `inspect` may warn, and then raises.
        with suppress(OSError, SyntaxError, TypeError):
            return list(ast.walk(ast.parse(inspect.getsource(sys.modules[module]))))
    return []
