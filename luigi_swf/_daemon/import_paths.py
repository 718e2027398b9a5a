"""Follow a deploy that points a symlink, such as `current`, at a new release."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def working_directory() -> str:
    """Return the working directory by the name that the shell gave it, symlinks included."""
    named = os.environ.get("PWD", "")
    with suppress(OSError):
        if os.path.isabs(named) and os.path.samefile(named, os.curdir):
            return named
    return os.getcwd()


def import_path(directory: str) -> list[str]:
    """Return `sys.path`, with what lies in the working directory reached through `directory`."""

    def anchored(entry: str) -> str:
        path = Path(os.path.abspath(entry))
        # A virtual environment inside the release has to stay with its interpreter.
        is_library = path.is_relative_to(sys.prefix) and not Path.cwd().is_relative_to(sys.prefix)
        if is_library or not path.is_relative_to(Path.cwd()):
            return entry if os.path.isabs(entry) else str(path)
        return str(directory / path.relative_to(Path.cwd()))

    return [anchored(entry) for entry in sys.path]
