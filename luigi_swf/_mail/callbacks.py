"""Call users' functions, so that one that raises or hangs costs only its own call."""

import asyncio
import inspect
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence

from luigi_swf.notify import Callback, Context

_HANGS_BEFORE_GIVING_UP = 3


def call_all(
    calls: Sequence[tuple[Callback, Context]],
    timeout: float,
    deadline: float,
    report: Callable[[str], None],
) -> None:
    hangs: Counter[int] = Counter()
    waiting = list(calls)
    while waiting:
        callback, context = waiting.pop(0)
        name = _name(callback.function)
        identity = id(getattr(callback.function, "__func__", callback.function))
        allowed = min(timeout, deadline - time.monotonic())
        if hangs[identity] >= _HANGS_BEFORE_GIVING_UP:
            report(f"callback {name} was not called: it hung {hangs[identity]} times")
        elif allowed <= 0:
            report(f"callback {name} was not called: earlier callbacks used up the time")
        else:
            call = _CallbackRun(callback, context)
            call.start()
            call.join(allowed)
            if call.is_alive():
                hangs[identity] += 1
                report(f"callback {name} did not return within {allowed:.3g} s")
                # Its further calls go last, so that they cannot use up the others' time.
                waiting.sort(key=lambda later: _name(later[0].function) == name)
            elif call.error:
                report(f"callback {name} raised {call.error}")


class _CallbackRun(threading.Thread):
    def __init__(self, callback: Callback, context: Context) -> None:
        super().__init__(daemon=True)
        self._callback = callback
        self._event = context
        self.error = ""

    def run(self) -> None:
        try:
            result = self._callback.function(self._event)
            if inspect.iscoroutine(result):
                asyncio.run(result)
        except BaseException as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            message = "".join(traceback.format_exception_only(error)).strip()
            self.error = f"{message} ({place.filename}, line {place.lineno})"


def _name(function: object) -> str:
    """Never repr(): that of a task's method or of a partial prints private values."""
    function = getattr(function, "func", function)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    code = getattr(function, "__code__", None)
    return f"{name} (line {code.co_firstlineno})" if code and name.endswith("<lambda>") else name
