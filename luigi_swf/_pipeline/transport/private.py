"""Collect the values of private parameters, so that they can be masked."""

import configparser
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from typing import IO, Any

import luigi
from luigi.cmdline_parser import CmdlineParser

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport.parameters import of_class, private_names
from luigi_swf._protocol import authors
from luigi_swf._protocol.authors import Author
from luigi_swf._text import Secrets, spellings

_ROUNDS = 20_000

# The pipeline's own code constructs tasks, which is when private values are met and needed.
secrets = Secrets()  # every one that this process has met
_listener: Callable[[set[str]], None] | None = None
handed: dict[str, str] = {}  # see `hand_over`


def announce_to(listener: Callable[[set[str]], None] | None) -> None:
    """Have each new private value told to this function, before the pipeline can print it."""
    global _listener
    _listener = listener


def hand_over(values: dict[str, str]) -> None:
    """Take the private values of a local run's roots, which no history holds."""
    handed.update(values)
    keep_values(values.values())


def keep_values(values: Iterable[object]) -> None:
    for value in values:
        keep(spellings(value))


def keep(texts: set[str]) -> None:
    if fresh := texts - secrets.texts:
        secrets.texts |= fresh
        if _listener:
            _listener(fresh)


def keep_arguments(cls: Any, given: dict[str, Any]) -> None:
    for name in private_names(cls):
        if name in given:
            keep(_spellings(of_class(cls)[name], given[name]))


def _spellings(param: Any, value: object) -> set[str]:
    texts = spellings(value)
    try:
        return texts and texts | spellings(param.serialize(value))
    except Exception:
        return texts


def configured(cls: type[luigi.Task]) -> set[str]:
    """Return the private values as the config and flags give them, which may not even parse."""
    family, flags = cls.get_task_family(), getattr(CmdlineParser.get_instance(), "known_args", None)
    texts: set[str] = set()
    for name in private_names(cls):
        given = [getattr(flags, dest, None) for dest in (name, f"{family}_{name}")]
        with suppress(configparser.Error):
            given.append(luigi.configuration.get_config().get(family, name, None))
        texts.update(*map(spellings, given))
    return texts


def without_own(text: str) -> str:
    """Mask the private values that each machine takes from its own config or environment."""
    return _own_secrets(len(luigi_internals.task_classes())).mask(text)


def masked_author(by: Author) -> Author:
    """Mask private values in an author's reason, which may quote a command line.

    Call once the pipeline is loaded.
    """
    return authors.read({**by, "reason": without_own(secrets.mask(by.get("reason", "")))})


def digest(text: str, salt: str) -> str:
    """Return a digest of a private value. It is slow and short, so that guessing is of no use."""
    return _stretched(without_own(text), salt)


@cache
def _stretched(text: str, salt: str) -> str:
    data = text.encode(errors="surrogatepass")
    return hashlib.pbkdf2_hmac("sha256", data, salt.encode(), _ROUNDS, dklen=3).hex()


@lru_cache(maxsize=1)
def _own_secrets(class_count: int) -> Secrets:
    own = Secrets()
    for cls in luigi_internals.task_classes():
        own.texts |= configured(cls)
        for name in private_names(cls):
            if luigi_internals.has_default(param := of_class(cls)[name]):
                own.texts |= spellings(luigi_internals.default_of(param))
    return own


@contextmanager
def masked_output() -> Iterator[None]:
    """Hold back all that a launcher prints in the block, and pass it on masked."""
    with ExitStack() as stack:
        for descriptor in (1, 2):
            _flush()
            held = stack.enter_context(tempfile.TemporaryFile())
            stack.callback(_pass_on, held, descriptor, os.dup(descriptor))
            os.dup2(held.fileno(), descriptor)
        yield


def _pass_on(held: IO[bytes], descriptor: int, original: int) -> None:
    _flush()
    os.dup2(original, descriptor)
    held.seek(0)
    if text := held.read().decode(errors="replace"):
        keep(_own_secrets(len(luigi_internals.task_classes())).texts)
        for task in list(luigi_internals.made_tasks()):
            keep_arguments(type(task), getattr(task, "param_kwargs", {}))
    with open(original, "w", errors="backslashreplace") as stream:
        stream.write(secrets.mask(text))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
