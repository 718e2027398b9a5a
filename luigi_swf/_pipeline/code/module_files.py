"""Find and read the files of modules, without importing them."""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

_IMPORT = re.compile(rb"^([ \t]*)(?:from +([\w.]+) +)?import +(\([^)]*|[\w., ]+)", re.MULTILINE)
_CALL = re.compile(rb"""import_module\(\s*["']([\w.]+)["']\s*\)""")
_NAME = re.compile(r"(?:^\(?|,)\s*([\w.]+)")
_digests: dict[str, tuple[object, str]] = {}  # by path, with what the file was like then


def locate(name: str, path: list[str] | None = None) -> ModuleSpec | None:
    """Find a module's file on `path`, or else wherever an import would look."""
    top, *rest = name.split(".")
    try:
        if path is None:
            spec = next(filter(None, (each.find_spec(top, None) for each in sys.meta_path)), None)
        else:
            spec = PathFinder.find_spec(top, path)
        for part in rest:
            folders = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(folders)) if folders else None
    except (ImportError, AttributeError, OSError):
        return None
    return spec if spec and spec.has_location else None


def digest(spec: ModuleSpec) -> str:
    """Return a digest of a module's file.

    It is the same wherever the module lies, and whichever line ends it has.
    """
    path = spec.origin or ""
    try:
        status = os.stat(getattr(spec.loader, "archive", path))
        likeness = (status.st_ino, status.st_size, status.st_ctime_ns)
        if _digests.get(path, (None,))[0] != likeness:
            loader: Any = spec.loader
            if path.endswith(".pyc"):
                data = _without_paths(loader.get_code(spec.name)).encode(errors="replace")
            else:
                data = _read(spec)
            _digests[path] = likeness, hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:12]
    except (OSError, ImportError, EOFError, ValueError):
        return "unreadable"
    return _digests[path][1]


def has_changed_since(spec: ModuleSpec, start: float, end: float) -> bool:
    with suppress(OSError):
        return start < os.stat(getattr(spec.loader, "archive", spec.origin or "")).st_ctime <= end
    return True


def imported_by(name: str, spec: ModuleSpec, has_run: bool) -> Iterator[tuple[str, bool]]:
    """Yield what its source may import, and whether the line is indented.

    Once it has run, only those are yet to come.
    """
    if not (spec.origin or "").endswith(".py"):
        return
    package = name if spec.submodule_search_locations else name.rpartition(".")[0]
    with suppress(OSError, ImportError):
        text = _read(spec)
        calls = [(b" ", b"", each) for each in _CALL.findall(text)]
        for indent, source, listed in _IMPORT.findall(text) + calls:
            with suppress(ImportError, ValueError):
                base = resolve_name(source.decode(), package) if source else ""
                for each in _NAME.findall(listed.decode()) if indent or not has_run else ():
                    parts = f"{base}.{each}".lstrip(".").split(".")
                    yield from ((".".join(parts[: n + 1]), bool(indent)) for n in range(len(parts)))


def is_installed(path: str) -> bool:
    return path.startswith(_library_folders()) or "-packages/" in path


@cache
def installed_with(top: str, folder: str) -> frozenset[str]:
    """Name the top-level modules of the distribution that has this one in a site folder."""
    for record in Path(folder).glob("*.dist-info/RECORD"):
        with suppress(OSError):
            text = "\n" + record.read_text(encoding="utf-8", errors="replace")
            if f"\n{top}/" in text or f"\n{top}.py" in text:
                return frozenset(re.findall(r"^(\w+)(?:/|\.py)", text, re.MULTILINE))
    return frozenset([top])


@cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_paths()[kind] for kind in ("stdlib", "purelib", "platlib"))


def _read(spec: ModuleSpec) -> bytes:
    loader: Any = spec.loader
    path = spec.origin or ""
    return bytes(loader.get_data(path)) if hasattr(loader, "archive") else Path(path).read_bytes()


def _without_paths(value: object) -> str:
    """Spell out compiled code, but not the path at which it was compiled."""
    if isinstance(value, CodeType):
        return _without_paths((value.co_code, value.co_names, value.co_varnames, value.co_consts))
    if isinstance(value, tuple | frozenset):
        parts = [*map(_without_paths, value)]
        return f"({','.join(parts if isinstance(value, tuple) else sorted(parts))})"
    return repr(value)
