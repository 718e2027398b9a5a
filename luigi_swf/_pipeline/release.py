"""Say which code this process has, and whether that is the code which planned a workflow."""

import importlib
import os
import secrets
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from luigi.task_register import Register

from luigi_swf import config
from luigi_swf._pipeline import module_files
from luigi_swf._protocol.release import Code

_NOT_PIPELINES = {"luigi", "luigi_swf", "abc", "__main__", "__mp_main__"}
# These belong to the machine.
_SITE = ("sitecustomize", "usercustomize")


class Release:
    """Make it before the pipeline is imported."""

    def __init__(self) -> None:
        self.recorded: Code = {}  # the workflow's
        self._began = time.time()
        self._imported: Code = {}  # as they were when they were imported
        self._located: dict[str, ModuleSpec | None] = {}
        self._scanned: set[str] = set()
        self._own: dict[str, ModuleSpec] = {}

    def additions(self) -> Code:
        """Return what is to be recorded now: what is imported, and what a run() may yet import."""
        own = _Own()
        found = {name: spec for name, spec in own.imported() if name not in self._scanned}
        stack = list(found)
        while stack:
            self._scanned.add(name := stack.pop())
            for later in module_files.imported_by(name, found[name], name in sys.modules):
                if not (later in self._scanned or later in sys.modules):
                    self._scanned.add(later)
                    if (
                        own.may_have(later)
                        and (spec := self._locate(later))
                        and own.has(later, spec)
                    ):
                        found[later] = spec
                        stack.append(later)
        self._own |= found
        return {n: d for n in self._own if n not in self.recorded and (d := self._digest_here(n))}

    def difference(self, on_disk: bool = False) -> str | None:
        """Name a module that is not as recorded. One that this machine lacks cannot run here."""
        for name, wanted in self.recorded.items():
            if self._digest_here(name, on_disk) not in (None, wanted):
                return name
        return None

    def matches_on_disk(self) -> bool:
        importlib.invalidate_caches()
        self._located.clear()
        return not self.difference(on_disk=True)

    def matching_sibling(self, folder: str, only: str | None = None) -> str | None:
        """Look among the folders beside ours, and so take no path from the history on trust."""
        here = Path(folder)
        inside = [Path(entry) for entry in sys.path if Path(entry).is_relative_to(here)]
        inside = [each for each in inside if not module_files.is_installed(f"{each}/")]
        with suppress(OSError):
            for other in sorted(here.parent.iterdir(), reverse=True) if folder else ():
                if other != here and only in (None, other.name) and not other.is_symlink():
                    path = [str(other / each.relative_to(here)) for each in inside]
                    if self._is_all_in(path):
                        return str(other)
        return None

    def _is_all_in(self, path: list[str]) -> bool:
        is_found = False
        for name, wanted in self.recorded.items():
            if spec := module_files.locate(name, path):
                if module_files.digest(spec) != wanted:
                    return False
                is_found = True
        return is_found

    def _digest_here(self, name: str, on_disk: bool = False) -> str | None:
        spec = _spec_of(sys.modules.get(name))
        if on_disk or spec is None:
            spec = spec or self._locate(name)
            return module_files.digest(spec) if spec else None
        if name not in self._imported:
            self._imported[name] = module_files.digest(spec)
            if module_files.has_changed_since(spec, self._began, time.time()):
                # Nobody knows which version was imported, so no other process has this code.
                self._imported[name] = secrets.token_hex(6)
        return self._imported[name]

    def _locate(self, name: str) -> ModuleSpec | None:
        if name not in self._located:
            self._located[name] = module_files.locate(name)
        return self._located[name]


def of_launcher(most: int) -> Code:
    return {name: module_files.digest(spec) for name, spec in list(_Own().imported())[:most]}


class _Own:
    """A module is the pipeline's if it is not installed, or is installed together with tasks."""

    def __init__(self) -> None:
        ignored = (*_SITE, *config.words("unversioned-modules"))
        self._ignored = tuple(f"{name.removesuffix('.*')}." for name in ignored)
        self._installed: set[str] = set()
        for top in {cls.__module__.partition(".")[0] for cls in Register._reg} - _NOT_PIPELINES:
            self._installed.add(top)
            spec = _spec_of(sys.modules.get(top))
            if spec and module_files.is_installed(spec.origin or ""):
                folder = os.path.dirname(
                    (spec.submodule_search_locations or [spec.origin or ""])[0]
                )
                self._installed |= module_files.installed_with(top, folder)

    def imported(self) -> Iterable[tuple[str, ModuleSpec]]:
        specs = (
            (n, _spec_of(module)) for n, module in list(sys.modules.items()) if self.may_have(n)
        )
        # A module may also be known by another name, under which no import would find it.
        return ((n, spec) for n, spec in specs if spec and spec.name == n and self.has(n, spec))

    def may_have(self, name: str) -> bool:
        top = name.partition(".")[0]
        return not (top in _NOT_PIPELINES or f"{name}.".startswith(self._ignored))

    def has(self, name: str, spec: ModuleSpec) -> bool:
        is_with_tasks = name.partition(".")[0] in self._installed
        return is_with_tasks or not module_files.is_installed(spec.origin or "")


def _spec_of(module: object) -> ModuleSpec | None:
    """Asking a lazy module or a proxy might run the pipeline's code."""
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    return spec if spec and spec.has_location else None
