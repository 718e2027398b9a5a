"""What decides where Luigi's targets look, and what `run()` may change for its own ends."""

import os
import sys
from contextlib import suppress
from typing import Any


class Surroundings:
    """The working folder, the environment and boto3's default session, as they are now."""

    def __init__(self) -> None:
        self._folder, self._variables = os.getcwd(), os.environb.copy()
        self._session = getattr(sys.modules.get("boto3"), "DEFAULT_SESSION", None)

    def restore(self) -> None:
        with suppress(FileNotFoundError):  # An old release may be pruned meanwhile.
            os.chdir(self._folder)
        now = os.environb.copy()
        for name in now.keys() - self._variables.keys():
            del os.environb[name]
        os.environb.update(self._variables.items() - now.items())
        boto3: Any = sys.modules.get("boto3")
        if boto3:
            boto3.DEFAULT_SESSION = self._session
