"""Read from source what a launching script has assigned or set on its way to the launch.

A call whose result is dropped is made for an effect. That may be inside a library, or outside the
process, as with `numpy.save()`. Compiled code cannot be compared, so a setter's name counts too.
"""

import ast
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import accumulate
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import NamedTuple

from luigi.task_register import Register

from luigi_swf._pipeline.code import script_source
from luigi_swf._pipeline.transport.imports import SCRIPT

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Scope = tuple[str, ast.AST]  # a module's name, and its top or one of its functions
_Given = frozenset[tuple[str, str]]  # the parameters that are given globals, and those in full
# Workers call these of a task too.
TASK_METHODS = ("requires", "deps", "input", "output", "complete")
_ENTRY_METHODS = ("__new__", "__init__", "__post_init__", "__enter__", "__call__")
_CODE = (ModuleType, FunctionType, BuiltinFunctionType)
_LONGEST_NAME = 6
_SETTER = re.compile(
    r"\.((set|register|install)\w*|\w*(seed|errstate|_context)"
    r"|(configure|update|init|bind|mount|fill|use|enable|disable|freeze|append|extend)(_\w+)?)$"
)
# The standard library is known. These make the settings that cannot be read and compared.
_STANDARD_SETTER = re.compile(
    r"(random\.se(ed|tstate)|(sqlite3|codecs|shutil|xml\..*)\.register\w*|urllib.*install_opener"
    r"|sys\.set(recursionlimit|_int_max_str_digits)|mimetypes\.add_type|copyreg\.pickle"
    r"|multiprocessing\.set_start_method|warnings\.(simplefilter|filterwarnings))$"
)
_QUERY = re.compile(r"(?i)\S*['\"](\s|\\n)*select\b")
# On one of the pipeline's own objects, these count even if the result is kept.
_PLAIN_SETTER = re.compile(r"\.(configure|set|update|init|bind|register|mount|fill)(_\w+)?$")


class Way(IntEnum):
    ASSIGNS = 1
    CALLS_A_SETTER = 2
    CALLS = 3


class Effect(NamedTuple):
    name: str  # in full, such as `numpy.random.seed`
    way: Way
    place: str


def find(own: list[str], imported_by_workers: list[str]) -> list[Effect]:
    """Follow the script into every function of the `own` modules that it may have called."""
    modules = list(dict.fromkeys([SCRIPT, *own]))
    lines = _lines_reached(modules)
    starts = [*lines, *((each, top) for each in modules for top in script_source.nodes(each)[:1])]
    starts += _called_by_frameworks(lines, modules, imported_by_workers)
    pending: list[tuple[_Scope, _Given]] = [(each, frozenset()) for each in starts]
    seen = set()
    found: list[Effect] = []
    while pending:
        if (step := pending.pop()) in seen:
            continue
        seen.add(step)
        scope, given = step
        module, code = scope
        nodes = _run_so_far(code, lines.get(scope))
        if isinstance(code, ast.Module) and module in imported_by_workers:
            guarded = script_source.guarded_nodes() if module == SCRIPT else ()
            nodes = [node for node in nodes if node in guarded]
        names = _Names(scope, nodes, modules, given)
        for node in nodes:
            for name, way in _effects(node, names, lines.get(scope)):
                place = f"{sys.modules[module].__file__}, line {vars(node)['lineno']}"
                found += (Effect(n, way, place) for n in (name, *_returned(name, modules)))
        pending += _functions_used(nodes, names, modules)
    return sorted(each for each in found if each.name)


class _Names:
    """What the names in one scope stand for."""

    def __init__(
        self, scope: _Scope, nodes: list[ast.AST], modules: list[str], given: _Given
    ) -> None:
        (self.module, self.code), self.own = scope, tuple(f"{each}." for each in modules)
        self._known = script_source.imported_by(self.module) | dict(given)
        self.local = set() if isinstance(scope[1], ast.Module) else script_source.local_names(nodes)
        self._made_by_libraries = set()
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.withitem(value, ast.Name(name)):
                    if self.is_global(value) and (origin := self.in_full(value)):
                        self._known[name] = origin
                    elif isinstance(value, ast.Call):
                        self._made_by_libraries.add(name)

    def in_full(self, node: ast.AST) -> str:
        """Return the dotted name with which an expression begins, or "" for a local variable."""
        name = self._as_imported_here(node)
        for module in (each[:-1] for each in self.own if name.startswith(each)):
            first, dot, rest = name[len(module) + 1 :].partition(".")
            source = script_source.imported_by(module).get(first)
            # As in `etl.numpy.seterr`. An imported object is held to the rules for our own.
            is_code = type(vars(sys.modules[module]).get(first)) in _CODE
            if source and is_code and not f"{source}.".startswith(self.own):
                return source + dot + rest
        return name

    def _as_imported_here(self, node: ast.AST) -> str:
        first, dot, rest = re.split(r"[(\[]", ast.unparse(node))[0].partition(".")
        if first in self._known:
            return self._known[first] + dot + rest
        if first in self.local:
            return ""
        is_package = any(name.startswith(f"{first}.") for name in self._known)
        return f"{self.module}." * (not is_package) + first + dot + rest

    def is_global(self, node: ast.AST) -> bool:
        """What one of our own functions returns may be what it keeps in a cache."""
        is_part = isinstance(node, ast.Call | ast.Subscript)
        is_own_part = is_part and self.in_full(node).startswith(self.own)
        return is_own_part or isinstance(node, ast.Name | ast.Attribute)

    def may_be_own(self, node: ast.AST) -> bool:
        name = self.in_full(node)
        is_a_librarys = ast.unparse(node) in self._made_by_libraries
        return not is_a_librarys and (not name or name.startswith(self.own))


def _lines_reached(modules: list[str]) -> dict[_Scope, int]:
    """Return the current line of each of their scopes that the launch is inside of."""
    found = {}
    for frame, line in traceback.walk_stack(None):
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module in modules:
            named = _functions(module)[name] + _methods(module)[name]
            for node in script_source.nodes(module)[:1] if name == "<module>" else named:
                found[module, node] = line
    return found


def _called_by_frameworks(
    reached: dict[_Scope, int], modules: list[str], imported_by_workers: list[str]
) -> Iterator[_Scope]:
    """Yield functions that may have run though nothing names them, such as a test's fixtures."""
    asked = {each.arg for _, code in reached for each in _arguments(code)}
    for module in modules:
        is_near = module.endswith("conftest") or any(module == each for each, _ in reached)
        for node in script_source.nodes(module) if is_near else ():
            if not isinstance(node, _Function):
                continue
            marks = " ".join(map(ast.unparse, node.decorator_list))
            if "fixture" in marks:
                may_have_run = "autouse=True" in marks or node.name in asked
            elif node.name.startswith("test"):
                continue
            else:
                is_hook = bool(marks) or node in _methods(module)[node.name]
                may_have_run = is_hook and module not in imported_by_workers
            if may_have_run or node.name.lower().startswith("setup"):
                yield module, node


def _arguments(code: ast.AST) -> list[ast.arg]:
    return code.args.args if isinstance(code, _Function) else []


def _run_so_far(code: ast.AST, line: int | None) -> list[ast.AST]:
    """List the nodes up to a line, without the bodies of functions. A loop may have gone round."""
    found = [code]
    stack = [*ast.iter_child_nodes(code)][::-1]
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


def _effects(node: ast.AST, names: _Names, line: int | None) -> Iterator[tuple[str, Way]]:
    """Yield the name of what it sets or calls, and which of the two."""
    dropped: list[ast.expr] = []
    match node:
        case ast.Name(name, ast.Store()) if name not in names.local:
            yield f"{names.module}.{name}", Way.ASSIGNS
        case ast.Global(declared):
            yield from ((f"{names.module}.{each}", Way.ASSIGNS) for each in declared)
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            yield names.in_full(node), Way.ASSIGNS
        case ast.Call(function, [owner, *more]) if _patches(function):
            whose = owner.value if isinstance(owner, ast.Constant) else names.in_full(owner)
            attribute = [each.value for each in more[:1] if isinstance(each, ast.Constant)]
            yield ".".join(map(str, [whose, *attribute])), Way.ASSIGNS
        case ast.Call() if _PLAIN_SETTER.search(name := names.in_full(node)):
            if name.startswith(names.own):
                yield name, Way.ASSIGNS
        case ast.Expr(ast.Call(ast.Attribute(attr="enter_context"), [value])) | ast.Expr(value):
            dropped = [value]
        case ast.With(items) if line and line <= (node.end_lineno or 0):
            dropped = [n.context_expr for n in items if getattr(n.optional_vars, "id", "") != "_"]
        case ast.FunctionDef() if line and node is names.code:
            dropped = node.decorator_list
    for call in (each for each in dropped if isinstance(each, ast.Call)):
        if _is_setter(call, names):
            yield names.in_full(call), Way.CALLS_A_SETTER
        elif "(" not in ast.unparse(call.func):  # Else it is a method of a passing result.
            yield names.in_full(call), Way.CALLS


def _is_setter(call: ast.Call, names: _Names) -> bool:
    name, last = names.in_full(call), f".{getattr(call.func, 'attr', '')}"
    given = ", ".join(map(ast.unparse, [*call.args, *call.keywords]))
    if name.startswith(names.own):  # Tasks would get another connection than the one in a global.
        is_a_query = last == ".execute" and _QUERY.match(given)
        is_a_write = last.startswith(".execute") and not is_a_query
        return bool(is_a_write or _SETTER.search(name) or _SETTER.search(last))
    if name.startswith("warnings.") and "error" not in given.lower():
        return False  # Only a warning that raises can change a result.
    if name.partition(".")[0] in sys.stdlib_module_names:
        return bool(_STANDARD_SETTER.match(name))
    return bool(_SETTER.search(name))


def _patches(function: ast.expr) -> bool:
    return bool(re.search(r"\b(setattr|patch(\.object|\.dict)?)$", ast.unparse(function)))


def _functions_used(
    nodes: list[ast.AST], names: _Names, modules: list[str]
) -> Iterator[tuple[_Scope, _Given]]:
    """Yield the functions that are named, and every method that has the name of a called one."""
    for node in nodes:
        scopes: list[_Scope] = []
        match node:
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) | ast.Call():
                scopes += _defined_as(names.in_full(node), modules)
        match node:
            case ast.Call(ast.Attribute(owner, method)) if names.may_be_own(owner):
                if method not in (*TASK_METHODS, *_ENTRY_METHODS):
                    scopes += ((each, code) for each in modules for code in _methods(each)[method])
        yield from ((each, _given(each[1], node, names)) for each in scopes)


def _given(function: ast.AST, call: ast.AST, names: _Names) -> _Given:
    if not isinstance(call, ast.Call):
        return frozenset()
    declared = [each.arg for each in _arguments(function) if each.arg not in ("self", "cls")]
    passed = [*zip(declared, call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
    found = ((n, names.in_full(v)) for n, v in passed if names.is_global(v))
    # A function that calls itself could make ever longer names.
    return frozenset((n, full) for n, full in found if n and 0 < full.count(".") < _LONGEST_NAME)


def _returned(name: str, modules: list[str]) -> Iterator[str]:
    """If a name begins with that of a function, yield the globals that it returns."""
    for function in accumulate(name.split("."), "{}.{}".format):
        for scope in _defined_as(function, modules):
            names = _Names(scope, nodes := _run_so_far(scope[1], None), modules, frozenset())
            values = (each.value for each in nodes if isinstance(each, ast.Return))
            yield from (names.in_full(v) for v in values if isinstance(v, ast.Name | ast.Attribute))


def _defined_as(name: str, modules: list[str]) -> Iterator[_Scope]:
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
