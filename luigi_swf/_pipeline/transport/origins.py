"""Read from the source code where a parameter's default or a global comes from."""

import ast
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import NamedTuple

from luigi_swf._protocol.names import digest

WORD = re.compile(r"[^\W\d_]+|\d+")
_CLOCKS = {"today", "now", "utcnow", "time", "time_ns", "gmtime", "localtime", "time.strftime"}
_DICE = {"uuid1", "uuid4", "random", "secrets", "urandom", "getpid", "mkdtemp", "mktemp"}

_Bindings = dict[str, list[ast.stmt]]


class Origin(NamedTuple):
    fingerprint: str  # changes when the default is edited, or any code that it uses
    reads_clock: bool
    is_random: bool
    has_set: bool  # whose order may differ between processes
    literal_words: frozenset[str]  # of the strings that are written out in that code


@cache
def named(home: str, path: str) -> Origin:
    """Trace a global or a class attribute of a module to the code that it comes from."""
    *owners, name = path.split(".")
    scope = _module_scope(home)
    for part in owners:
        classes = [each for each in scope.get(part, ()) if isinstance(each, ast.ClassDef)]
        scope = _bindings(classes[-1].body) if classes else {}
    seen: dict[ast.AST, None] = {}
    words: set[str] = set()
    stack = [(home, scope, _default_in(each)) for each in scope.get(name, ())]
    stack += () if owners else _definitions(home, name, words)  # It may be imported.
    while stack:
        module, scope, node = stack.pop()
        if node not in seen:
            seen[node] = None
            stack += _used_by(module, scope, node, words)
    texts = [
        ast.unparse(each) for each in seen if not isinstance(each, ast.Import | ast.ImportFrom)
    ]
    constants = (
        each.value for node in seen for each in ast.walk(node) if isinstance(each, ast.Constant)
    )
    literal_words = frozenset(WORD.findall(" ".join(map(str, constants))))
    sets = (isinstance(each, ast.Set | ast.SetComp) for node in seen for each in ast.walk(node))
    has_set = any(sets) or not words.isdisjoint(("set", "frozenset"))
    return Origin(digest(texts), bool(words & _CLOCKS), bool(words & _DICE), has_set, literal_words)


def _default_in(statement: ast.stmt) -> ast.AST:
    call = getattr(statement, "value", None)
    if not isinstance(call, ast.Call):
        return statement
    return next((each.value for each in call.keywords if each.arg == "default"), call)


def _used_by(
    module: str, scope: _Bindings, node: ast.AST, words: set[str]
) -> Iterator[tuple[str, _Bindings, ast.AST]]:
    """Yield the statements that define the names in a piece of code, and note what it calls."""
    for each in ast.walk(node):
        if isinstance(each, ast.Call):
            called = ast.unparse(each.func)
            words.update((called, called.rpartition(".")[2]))
            words.update(_DICE.intersection(called.split(".")))
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load):
            yield from ((module, scope, found) for found in scope.get(each.id, ()))
            yield from _definitions(module, each.id, words)
        elif isinstance(each, ast.Attribute):
            owner = getattr(sys.modules.get(module), getattr(each.value, "id", ""), None)
            if isinstance(owner, ModuleType):
                yield from _definitions(owner.__name__, each.attr, words)


def _definitions(
    module: str, name: str, words: set[str], hops: int = 10
) -> Iterator[tuple[str, _Bindings, ast.AST]]:
    for statement in _module_scope(module).get(name, ()):
        if not isinstance(statement, ast.ImportFrom):
            yield module, {}, statement
        elif hops:
            original = next(a.name for a in statement.names if name == (a.asname or a.name))
            relative = "." * statement.level + (statement.module or "")
            source = importlib.util.resolve_name(relative, sys.modules[module].__package__)
            words.update({f"{source}.{original}"} & _CLOCKS | {source} & _DICE)
            yield from _definitions(source, original, words, hops - 1)


@cache
def _module_scope(name: str) -> _Bindings:
    if name.partition(".")[0] in {*sys.stdlib_module_names, "luigi"} and name != "__main__":
        return {}
    try:
        return _bindings(ast.parse(inspect.getsource(sys.modules[name])).body)
    except (KeyError, OSError, SyntaxError, TypeError):
        return {}  # It has no source, so nothing is known of it.


def _bindings(body: list[ast.stmt]) -> _Bindings:
    found: _Bindings = {}
    for statement in body:
        for name in _names_bound_by(statement):
            found.setdefault(name, []).append(statement)
    return found


def _names_bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names_bound_by(child)
