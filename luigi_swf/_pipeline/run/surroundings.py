"""What decides where Luigi's targets look, and what `run()` may change for its own ends."""

import os
import sys
from contextlib import suppress
from typing import Any

from luigi_swf._pipeline.storage import s3_clients


class Surroundings:
    """The working folder, the environment and boto3's default session, as they are now."""

    def __init__(self) -> None:
        self._folder, self._variables = os.getcwd(), _variables()
        self._session = s3_clients.default_session()

    def has_left_the_folder(self) -> bool:
        with suppress(FileNotFoundError):
            return os.getcwd() != self._folder
        return os.path.exists(self._folder)

    def restore(self) -> None:
        with suppress(FileNotFoundError):  # An old release may be pruned meanwhile.
            os.chdir(self._folder)
        if (now := _variables()) != self._variables:
            for name in now.keys() - self._variables.keys():
                del os.environb[name]
            os.environb.update(self._variables)
        boto3: Any = sys.modules.get("boto3")
        if boto3:
            boto3.DEFAULT_SESSION = self._session


def _variables() -> dict[bytes, bytes]:
    # In a fork, the public copy() touches a hundred more pages.
    return dict(vars(os.environb)["_data"])
