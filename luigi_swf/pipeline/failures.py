"""Turn an exception into a Failure that is safe to publish."""

import os
import traceback

import luigi_swf
from luigi_swf.errors import LuigiSwfError
from luigi_swf.pipeline.parameters import secrets
from luigi_swf.protocol.messages import Failure

_OUR_FOLDERS = tuple(
    os.path.join(os.path.dirname(luigi_swf.__file__), name) for name in ("pipeline", "host")
)


def describe(error: BaseException, explanation: object = None) -> Failure:
    """`explanation` is what the task's `on_failure()` returned."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FOLDERS):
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
    )
