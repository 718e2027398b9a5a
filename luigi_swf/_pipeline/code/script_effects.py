"""Read from source what a launching script has assigned or called on its way to the launch.

What a call does inside a library cannot be seen. But one whose result is dropped was made for its
effect, so it counts as a change.
"""

import ast
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from luigi.task_register import Register

from luigi_swf._pipeline.code import script_source
from luigi_swf._pipeline.transport.imports import SCRIPT

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# Workers call these of a task too.
TASK_METHODS = ("requires", "deps", "input", "output", "complete")
_ENTRY_METHODS = ("__new__", "__init__", "__post_init__", "__enter__", "__call__")
_PRINTS = re.compile(r"\.(debug|info|success|warning|error|exception|critical|log|s?echo|print)$")


class Effect(NamedTuple):
    name: str  # in full, such as `numpy.random.seed`
    is_call: bool


def find(own: list[str], imported_by_workers: list[str]) -> set[Effect]:
    """Follow the script into every function of the `own` modules that it may have called."""
    modules = list(dict.fromkeys([SCRIPT, *own]))
    lines = _lines_reached(modules)
    pending = [*lines, *((each, top) for each in modules for top in script_source.nodes(each)[:1])]
    seen = set()
    found: set[Effect] = set()
    while pending:
        module, scope = place = pending.pop()
        if place not in seen:
            seen.add(place)
            nodes = _run_so_far(scope, lines.get(place))
            if isinstance(scope, ast.Module) and module in imported_by_workers:
                guarded = script_source.guarded_nodes() if module == SCRIPT else ()
                nodes = [node for node in nodes if node in guarded]
            names = _Names(module, scope, nodes)
            found.update(_effects(nodes, names, lines.get(place)))
            pending += _functions_used(nodes, names, modules)
    return {each for each in found if each.name}


class _Names:
    """What the names in one function, or at the top of a module, stand for."""

    def __init__(self, module: str, scope: ast.AST, nodes: list[ast.AST]) -> None:
        self.module, self._known = module, dict(script_source.imported_by(module))
        self._local = set() if isinstance(scope, ast.Module) else script_source.local_names(nodes)
        self._makers: dict[str, str] = {}
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(variable)], ast.Call() as call):
                    self._makers[variable] = self.in_full(call)
                case ast.Assign([ast.Name(alias)], ast.Name() | ast.Attribute() as value):
                    if name := self.in_full(value):
                        self._known[alias] = name
                        self._local.discard(alias)

    def origin(self, node: ast.AST) -> str:
        """Name it in full, or for a variable what has made its value."""
        return self._makers.get(ast.unparse(node)) or self.in_full(node)

    def in_full(self, node: ast.AST) -> str:
        """Return the dotted name with which an expression begins, or "" for a local variable."""
        first, dot, rest = re.split(r"[(\[]", ast.unparse(node))[0].partition(".")
        if first in self._local:
            return ""
        if first in self._known:
            return self._known[first] + dot + rest
        is_package = any(name.startswith(f"{first}.") for name in self._known)
        return f"{self.module}." * (not is_package) + first + dot + rest


def _lines_reached(modules: list[str]) -> dict[tuple[str, ast.AST], int]:
    """Return the current line of each of their functions that the launch is inside of."""
    found = {}
    for frame, line in traceback.walk_stack(None):
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if module in modules and (nodes := script_source.nodes(module)):
            named = _functions(module)[code.co_name] + _methods(module)[code.co_name]
            for node in nodes[:1] if code.co_name == "<module>" else named:
                found[module, node] = line
    return found


def _run_so_far(scope: ast.AST, line: int | None) -> list[ast.AST]:
    """List the nodes up to a line, without the bodies of functions. A loop may have gone round."""
    found: list[ast.AST] = []
    stack = [*ast.iter_child_nodes(scope)][::-1]
    while stack:
        node = stack.pop()
        if line and isinstance(node, ast.stmt):
            if node.lineno > line:
                continue
            if isinstance(node, ast.For | ast.While):
                line = max(line, node.end_lineno or 0)
        found.append(node)
        inside = node.decorator_list if isinstance(node, _Function) else ast.iter_child_nodes(node)
        stack += [*inside][::-1]
    return found


def _effects(nodes: list[ast.AST], names: _Names, line: int | None) -> Iterator[Effect]:
    for node in nodes:
        dropped: list[ast.expr] = []
        match node:
            case ast.Name(name, ast.Store()) if names.in_full(node):
                yield Effect(f"{names.module}.{name}", False)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                yield Effect(names.in_full(node), False)
            case ast.Call(function, [owner, *more]) if _patches(function):
                whose = owner.value if isinstance(owner, ast.Constant) else names.in_full(owner)
                attribute = [each.value for each in more[:1] if isinstance(each, ast.Constant)]
                yield Effect(".".join(map(str, [whose, *attribute])), False)
            case ast.Expr(value):
                dropped = [value]
            case ast.With(items) if line and line <= (node.end_lineno or 0):
                dropped = [each.context_expr for each in items if not each.optional_vars]
        for call in dropped:
            # In `Frame(rows).save()`, the effect is on an object that nobody keeps.
            is_kept = isinstance(call, ast.Call) and "(" not in ast.unparse(call.func)
            if is_kept and not _PRINTS.search(name := names.in_full(call)):
                yield Effect(name, True)


def _patches(function: ast.expr) -> bool:
    return bool(re.search(r"\b(setattr|patch(\.object|\.dict)?)$", ast.unparse(function)))


def _functions_used(
    nodes: list[ast.AST], names: _Names, modules: list[str]
) -> Iterator[tuple[str, ast.AST]]:
    """Yield the functions that are named, and every method that has the name of a called one."""
    methods = set()
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield from _defined_as(names.in_full(node), modules)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            owner = names.origin(node.func.value)
            if not owner or any(f"{owner}.".startswith(f"{each}.") for each in modules):
                methods.add(node.func.attr)
    for name in methods.difference(TASK_METHODS, _ENTRY_METHODS):
        yield from ((module, each) for module in modules for each in _methods(module)[name])


def _defined_as(name: str, modules: list[str]) -> Iterator[tuple[str, ast.AST]]:
    module, _, short = name.rpartition(".")
    if module in modules:
        yield from ((module, each) for each in _functions(module)[short])
        if source := script_source.imported_by(module).get(short):
            yield from _defined_as(source, [each for each in modules if each != module])


@cache
def _methods(module: str) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for node in script_source.nodes(module):
        for member in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(member, _Function):
                found[member.name].append(member)
    return found


@cache
def _functions(module: str) -> dict[str, list[ast.AST]]:
    """Map the name of each function, and of each class, to the code that using it runs."""
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for node in script_source.nodes(module):
        if isinstance(node, _Function) and node not in _methods(module)[node.name]:
            found[node.name].append(node)
        elif isinstance(node, ast.ClassDef) and not _is_task(module, node.name):
            found[node.name] += (m for m in node.body if getattr(m, "name", "") in _ENTRY_METHODS)
    return found


def _is_task(module: str, name: str) -> bool:
    """Workers construct tasks too."""
    return issubclass(type(vars(sys.modules[module]).get(name)), Register)
