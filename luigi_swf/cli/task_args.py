"""Read a task and its flags from the command line, with Luigi's own parser."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import TYPE_CHECKING

from luigi_swf.errors import LuigiSwfError, PipelineError

if TYPE_CHECKING:
    import luigi


@contextmanager
def parsed_task(task_args: Sequence[str]) -> Iterator["luigi.Task"]:
    """Yield the root task. Flags such as `--Other-param` hold inside the block."""
    from luigi.cmdline_parser import CmdlineParser

    sys.path.append(os.getcwd())
    with ExitStack() as stack:
        usage = _Capture()
        try:
            with redirect_stderr(usage):
                parser = stack.enter_context(CmdlineParser.global_instance(list(task_args)))
            task = parser.get_task_obj()
        except SystemExit as stop:
            if not stop.code:
                raise
            message = usage.held.rpartition("error: ")[2] or str(stop.code)
            usage.held = ""
            raise PipelineError(message) from None
        except LuigiSwfError:
            raise
        except Exception as error:
            raise PipelineError(f"cannot load the task: {_cause(error)}") from error
        finally:
            usage.release()
        yield task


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
    import re
    import traceback

    # Luigi repeats the constructor's arguments, private ones too.
    message = re.sub(r"\[args=.*\]:", ":", str(error), flags=re.DOTALL)
    place = traceback.extract_tb(error.__traceback__)[-1]
    in_pipeline = place.name == "<module>"
    where = f" ({place.filename}, line {place.lineno})" if in_pipeline else ""
    because = f": {error.__cause__}" if error.__cause__ else ""
    return f"{type(error).__name__}: {message}{because}{where}"
