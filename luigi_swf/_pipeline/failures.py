"""Turn an exception into a Failure that is safe to publish."""

import traceback
from pathlib import Path

import luigi.worker

from luigi_swf._pipeline.transport.private import secrets
from luigi_swf._protocol.results import Failure
from luigi_swf.errors import LuigiSwfError

# A traceback begins below these, with the pipeline's own code.
_OUR_FOLDERS = tuple(str(Path(__file__).parents[1] / name) for name in ("_pipeline", "worker/host"))
_RUNNERS = (*_OUR_FOLDERS, luigi.worker.__file__)


def describe(error: BaseException, explanation: object = None) -> Failure:
    """Make a Failure with masked texts, whose traceback begins in the pipeline's code.

    `explanation` is what the task's `on_failure()` returned.
    """
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_RUNNERS):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    # Luigi's own on_failure() only repeats the traceback.
    extra = "" if explanation is None else str(explanation)
    extra = extra.replace(f"Runtime error:\n{traceback.format_exc()}", "").strip()
    try:
        message = repr(error) if isinstance(error, SystemExit) else str(error)
    except Exception:
        message = ""
    name = type(error).__name__
    is_plain = isinstance(error, LuigiSwfError | SystemExit) or not message
    return Failure(
        reason=secrets.mask(message or name),
        traceback=secrets.mask(f"{text}{extra}\n" if extra else text),
        error="" if is_plain else name,
        missing_module=_is_import_error(error),
    )


def _is_import_error(error: BaseException | None) -> bool:
    """Tell whether an ImportError is among its causes.

    Libraries wrap one in an error of their own, which says what to install.
    """
    seen = set()
    while error and not isinstance(error, ImportError) and id(error) not in seen:
        seen.add(id(error))
        error = error.__cause__
    return isinstance(error, ImportError)
