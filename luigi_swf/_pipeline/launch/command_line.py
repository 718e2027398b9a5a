"""Read a task and its flags from a command line, with Luigi's own parser."""

import io
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

import luigi
import luigi.retcodes  # It declares the --retcode flags.
from luigi.cmdline_parser import CmdlineParser

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport.private import configured, secrets
from luigi_swf.errors import LuigiSwfError, PipelineError


@contextmanager
def loading() -> Iterator[None]:
    try:
        yield
    except LuigiSwfError:
        raise
    except Exception as error:
        raise PipelineError(f"cannot load the task: {_cause(error)}") from error


@contextmanager
def parsed_task(
    task_args: Sequence[str], amend: Callable[[Any], None] = lambda parser: None
) -> Iterator[luigi.Task]:
    """Yield the root task. Flags such as `--Other-param` hold inside the block.

    `amend` may change Luigi's parsed flags before the task is built from them.
    """
    sys.path.append(os.getcwd())
    with ExitStack() as stack:
        usage = _Capture()
        try:
            with loading(), redirect_stderr(usage):
                parser = stack.enter_context(CmdlineParser.global_instance(list(task_args)))
                amend(parser)
                _check_values(parser)
                task = parser.get_task_obj()
        except SystemExit as stop:
            if not stop.code:
                raise
            message = usage.held.rpartition("error: ")[2] or str(stop.code)
            usage.held = ""
            raise PipelineError(message) from None
        finally:
            usage.release()
        yield task


def _check_values(parser: Any) -> None:
    """Raise for a value that does not parse, and name its flag, which Luigi's own error omits."""
    for name, param in luigi_internals.root_class(parser).get_params():
        try:
            if given := getattr(parser.known_args, name):
                param.parse(given)
        except Exception as error:
            raise PipelineError(f"--{name.replace('_', '-')}: {_cause(error)}") from error


class _Capture(io.TextIOBase):
    """Holds back argparse's usage text. A handler that the pipeline made keeps working."""

    def __init__(self) -> None:
        self.held = ""
        self._holding = True
        self._stream = sys.stderr

    def write(self, text: str) -> int:
        if not self._holding:
            return self._stream.write(text)
        self.held += text
        return len(text)

    def fileno(self) -> int:
        return self._stream.fileno()

    def release(self) -> None:
        self._holding = False
        self.write(self.held)


def _cause(error: BaseException) -> str:
    secrets.texts.update(*map(configured, luigi_internals.task_classes()))
    # Luigi repeats the constructor's arguments, private ones too.
    message = re.sub(r"\[args=.*\]:", ":", str(error), flags=re.DOTALL)
    place = traceback.extract_tb(error.__traceback__)[-1]
    in_pipeline = place.name == "<module>"
    where = f" ({place.filename}, line {place.lineno})" if in_pipeline else ""
    because = f": {error.__cause__}" if error.__cause__ else ""
    return secrets.mask(f"{type(error).__name__}: {message}{because}{where}")
