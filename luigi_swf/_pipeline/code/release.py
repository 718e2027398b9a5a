"""Say which code this process has, and whether that is the code which planned a workflow."""

import importlib
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from luigi_swf import config
from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.code import module_files
from luigi_swf._protocol.release import Code, presence_key

_NOT_PIPELINES = {"luigi", "luigi_swf", "abc", "__main__", "__mp_main__"}
# These belong to the machine.
_SITE = ("sitecustomize", "usercustomize")


class Release:
    """The code that this process has. Make it before the pipeline is imported."""

    def __init__(self) -> None:
        self.recorded: Code = {}  # the workflow's
        self._began = time.time()
        self._imported: Code = {}  # as they were when they were imported
        self._located: dict[str, ModuleSpec | None] = {}
        self._path: list[str] = []
        self._optional: set[str] = set()
        self._scanned_at = 0  # how many modules were imported then
        self._own: dict[str, ModuleSpec] = {}

    def additions(self, task_list: str | None) -> Code:
        """Return what is to be recorded now: what is imported, and what a run() may yet import."""
        if len(sys.modules) != self._scanned_at:
            self._scan()
            self._scanned_at = len(sys.modules)
        code = {name: digest for name in self._own if (digest := self._digest_here(name))}
        code |= {
            presence_key(name, task_list): _presence(self._find(name)) for name in self._optional
        }
        return {key: value for key, value in code.items() if key not in self.recorded}

    def difference(self, task_list: str | None, on_disk: bool = False) -> str | None:
        """Name a module that is not as recorded. It may lack those of other task lists."""
        return self._compare(task_list, self._find, lambda name: self._digest_here(name, on_disk))

    def matches_on_disk(self, task_list: str | None) -> bool:
        importlib.invalidate_caches()
        self._located.clear()
        return not self.difference(task_list, on_disk=True)

    def matching_sibling(
        self, folder: str, task_list: str | None, only: str | None = None
    ) -> str | None:
        """Find a folder beside ours with the recorded code. No path is taken from the history."""
        here = Path(folder)
        inside = [Path(entry).absolute() for entry in sys.path]
        inside = [each for each in inside if _belongs_to(here, f"{each}/")]
        with suppress(OSError):
            for other in sorted(here.parent.iterdir(), reverse=True) if folder else ():
                if other != here and only in (None, other.name) and not other.is_symlink():
                    path = [str(other / each.relative_to(here)) for each in inside]
                    if self._would_match(here, path, task_list):
                        return str(other)
        return None

    def _scan(self) -> None:
        own = _Own()
        stack = [(name, spec) for name, spec in own.imported() if name not in self._own]
        self._own.update(stack)
        while stack:
            name, spec = stack.pop()
            for later, is_optional in module_files.imported_by(name, spec, name in sys.modules):
                parent = later.rpartition(".")[0]
                if not own.may_have(later) or (parent and not self._is_package(parent)):
                    continue
                found = self._find(later)
                if found and not own.has(later, found):
                    continue
                if is_optional:
                    self._optional.add(later)
                if found and later not in self._own:
                    self._own[later] = found
                    stack.append((later, found))

    def _compare(
        self,
        task_list: str | None,
        find: Callable[[str], ModuleSpec | None],
        digest: Callable[[str], str | None],
    ) -> str | None:
        """Name the first module whose digest or presence is not the recorded one."""
        for key, wanted in self.recorded.items():
            name = key.partition(" ")[0]
            if key == name:
                if digest(name) not in (None, wanted):
                    return name
            elif key == presence_key(name, task_list) and _presence(find(name)) != wanted:
                return name
        return None

    def _would_match(self, here: Path, path: list[str], task_list: str | None) -> bool:
        """Tell whether a host would have the recorded code, with `path` in place of our folder."""

        def find(name: str) -> ModuleSpec | None:
            ours = self._find(name)
            is_shared = ours and not _belongs_to(here, ours.origin or "")
            return module_files.locate(name, path) or (ours if is_shared else None)

        def digest(name: str) -> str | None:
            return module_files.digest(spec) if (spec := find(name)) else None

        has_any = any(module_files.locate(name, path) for name in self.recorded if " " not in name)
        return has_any and not self._compare(task_list, find, digest)

    def _digest_here(self, name: str, on_disk: bool = False) -> str | None:
        spec = _spec_of(sys.modules.get(name))
        if on_disk or spec is None:
            spec = spec or self._find(name)
            return module_files.digest(spec) if spec else None
        if name not in self._imported:
            self._imported[name] = module_files.digest(spec)
            if module_files.has_changed_since(spec, self._began, time.time()):
                # Nobody knows which version was imported, so no other process has this code.
                self._imported[name] = secrets.token_hex(6)
        return self._imported[name]

    def _is_package(self, name: str) -> bool:
        """Tell whether a name below it may be a module of the pipeline's."""
        if spec := self._find(name):
            return bool(spec.submodule_search_locations) and name in self._own
        return name.partition(".")[0] not in sys.stdlib_module_names  # a namespace package

    def _find(self, name: str) -> ModuleSpec | None:
        if name in sys.modules:
            return _spec_of(sys.modules[name])
        if sys.path != self._path:  # The pipeline's import may add to it.
            self._path, self._located = list(sys.path), {}
        if name not in self._located:
            self._located[name] = module_files.locate(name)
        return self._located[name]


def of_launcher(most: int) -> Code:
    return {name: module_files.digest(spec) for name, spec in list(_Own().imported())[:most]}


class _Own:
    """Tells the pipeline's modules: those not installed, or installed together with tasks."""

    def __init__(self) -> None:
        ignored = (*_SITE, *config.words("unversioned-modules"))
        self._ignored = tuple(f"{name.removesuffix('.*')}." for name in ignored)
        modules = {cls.__module__ for cls in luigi_internals.task_classes()}
        with_tasks = {name.partition(".")[0] for name in modules} - _NOT_PIPELINES
        self._installed = set(with_tasks)
        for top in with_tasks:
            spec = _spec_of(sys.modules.get(top))
            if spec and module_files.is_installed(spec.origin or ""):
                place = (spec.submodule_search_locations or [spec.origin or ""])[0]
                self._installed |= module_files.installed_with(top, os.path.dirname(place))

    def imported(self) -> Iterable[tuple[str, ModuleSpec]]:
        specs = (
            (n, _spec_of(module)) for n, module in list(sys.modules.items()) if self.may_have(n)
        )
        # A module may also be known by another name, under which no import would find it.
        return ((n, spec) for n, spec in specs if spec and spec.name == n and self.has(n, spec))

    def may_have(self, name: str) -> bool:
        top = name.partition(".")[0]
        is_foreign = top in _NOT_PIPELINES or top in sys.builtin_module_names
        return not (is_foreign or f"{name}.".startswith(self._ignored))

    def has(self, name: str, spec: ModuleSpec) -> bool:
        is_with_tasks = name.partition(".")[0] in self._installed
        return is_with_tasks or not module_files.is_installed(spec.origin or "")


def _presence(spec: ModuleSpec | None) -> str:
    """Say "yes" of a module of the pipeline's. A library may be on some machines only."""
    return "yes" if spec and not module_files.is_installed(spec.origin or "") else "no"


def _belongs_to(folder: Path, path: str) -> bool:
    """Tell whether a path lies in a release's folder, but not in a virtual environment there."""
    return Path(path).absolute().is_relative_to(folder) and not module_files.is_installed(path)


def _spec_of(module: object) -> ModuleSpec | None:
    """Return where a plain module came from.

    Asking a lazy module or a proxy might run the pipeline's code.
    """
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    return spec if spec and spec.has_location else None
