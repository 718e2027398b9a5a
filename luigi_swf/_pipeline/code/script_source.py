"""Read from source code what a module imports, mentions or uses."""

import ast
import importlib.util
import inspect
import sys
from contextlib import suppress
from functools import cache

from luigi_swf._pipeline.transport.imports import SCRIPT


@cache
def imported_by(module: str) -> dict[str, str]:
    """Map the names that a module's imports bind, in its functions too, to their full names."""
    found: dict[str, str] = {}
    for node in nodes(module):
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
    constants = (node.value for node in nodes(module) if isinstance(node, ast.Constant))
    return {*constants, *(node.arg for node in nodes(module) if isinstance(node, ast.keyword))}


def called_methods() -> set[str]:
    calls = (node.func for node in nodes(SCRIPT) if isinstance(node, ast.Call))
    return {each.attr for each in calls if isinstance(each, ast.Attribute)}


def used_by_tasks() -> set[str]:
    """Name the script's globals that its classes and decorated functions use, however deep."""
    tops = {n.name: n for n in nodes(SCRIPT) if isinstance(n, ast.ClassDef | ast.FunctionDef)}
    stack = [name for name, n in tops.items() if isinstance(n, ast.ClassDef) or _is_handler(n)]
    found = set(stack)
    while stack:
        body = list(ast.walk(tops[stack.pop()]))
        names = {each.id for each in body if isinstance(each, ast.Name)}
        fresh = names - local_names(body) - found
        found |= fresh
        stack += fresh & tops.keys()
    return found


def _is_handler(function: ast.FunctionDef) -> bool:
    return any("event_handler" in ast.unparse(each) for each in function.decorator_list)


def guarded_nodes() -> set[ast.AST]:
    """Return what stands under the script's `if __name__ == "__main__"`."""
    tests = (node for node in nodes(SCRIPT) if isinstance(node, ast.If))
    return {
        node for each in tests if "__name__" in ast.unparse(each.test) for node in ast.walk(each)
    }


def local_names(body: list[ast.AST]) -> set[str]:
    names = (each for each in body if isinstance(each, ast.Name))
    local = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    local |= {each.arg for each in body if isinstance(each, ast.arg)}
    return local - {name for each in body if isinstance(each, ast.Global) for name in each.names}


@cache
def nodes(module: str) -> list[ast.AST]:
    """List a module's syntax tree from its top, or nothing if it has no source."""
    if getattr(sys.modules[module], "__file__", None):  # Else `inspect` may warn, and then raises.
        with suppress(OSError, SyntaxError, TypeError):
            return list(ast.walk(ast.parse(inspect.getsource(sys.modules[module]))))
    return []
