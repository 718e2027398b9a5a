"""Fork a daemon, and let whoever started it hear whether it came up."""

import logging
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn

from daemon import DaemonContext

from luigi_swf._daemon import logs
from luigi_swf.errors import LuigiSwfError

logger = logging.getLogger("luigi_swf")
_GOOD, _BAD = "+", "-"


class StartupPipe:
    """A pipe that carries one message, from the daemon to its starter."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor

    def send(self, text: str, is_good: bool = True) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
                pipe.write(f"{_GOOD if is_good else _BAD}{text}".encode(errors="replace"))


class Starting:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def result(self) -> str:
        """Wait for the daemon's startup. Raise if it could not start."""
        with open(self._descriptor, encoding="utf-8") as pipe:
            verdict, text = pipe.read(1), pipe.read()
        if verdict != _GOOD:
            raise LuigiSwfError(text or "the daemon died as it started; see its error log")
        return text


def detach(main: Callable[[StartupPipe], None], keep_open: Sequence[IO[Any]]) -> Starting:
    """Run `main` in a daemon. The caller goes on, which python-daemon alone would not allow."""
    for stream in (sys.stdout, sys.stderr, *keep_open):
        stream.flush()
    proxies = _proxy_variables()
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.environ.update(proxies)
        _become_daemon(main, writing, keep_open)
    os.close(writing)
    os.waitpid(child, 0)
    return Starting(reading)


@contextmanager
def explained() -> Iterator[None]:
    """Turn the system's refusal of a pid file, a log or a signal into one line."""
    try:
        yield
    except OSError as error:
        subject = f"use {error.filename}" if error.filename else "control the daemon"
        reason = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise LuigiSwfError(f"cannot {subject}: {reason or error}") from error


def _proxy_variables() -> dict[str, str]:
    """Return variables that keep botocore from asking macOS for its proxies.

    That may crash after a fork. Python asks only if no such variable is set.
    """
    if platform.system() != "Darwin":
        return {}
    from urllib import request

    if request.getproxies_environment():
        return {}
    found = {f"{scheme}_proxy": url for scheme, url in request.getproxies().items()}
    return found | {"no_proxy": "localhost,127.0.0.1,169.254.169.254"}


def _become_daemon(
    main: Callable[[StartupPipe], None], pipe: int, keep_open: Sequence[IO[Any]]
) -> NoReturn:
    startup, status = StartupPipe(pipe), 1
    try:
        # The caller's handlers must let go of their descriptors before those are reused.
        logging.shutdown()
        sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
        DaemonContext(
            working_directory=os.curdir,
            umask=os.umask(0o077) | 0o002,
            prevent_core=False,
            detach_process=True,
            files_preserve=[pipe, *keep_open],
            signal_map={},
        ).open()
        with explained():
            main(startup)
        status = 0
    except LuigiSwfError as error:
        logger.error("%s", error)
        startup.send(str(error), is_good=False)
    except BaseException as error:
        logger.exception("The daemon crashed")
        startup.send(f"the daemon crashed: {error!r}", is_good=False)
    finally:
        logs.flush()
        # Returning would run the rest of the caller's program a second time.
        os._exit(status)
