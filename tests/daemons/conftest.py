from pathlib import Path

import pytest

import luigi_swf


@pytest.fixture
def examples():
    return Path(luigi_swf.__file__).parent / "examples/daemons"


@pytest.fixture
def pid_in(project):
    """Read a pid file, by its path or its name in the default folder. None if there is none."""

    def pid_in(name):
        try:
            return int((project.path / "state/luigi-swf/run" / name).read_text())
        except (FileNotFoundError, ValueError):
            return None

    return pid_in
