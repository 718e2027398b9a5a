"""Collect the values of private parameters, so that they can be masked."""

import configparser
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser

from luigi_swf._pipeline.parameters import of_class, private_names
from luigi_swf._text import Secrets, spellings

# Every private value that this process has met.
secrets = Secrets()
# Told of each new one, before the pipeline can print it.
listener: Callable[[set[str]], None] | None = None


def keep(texts: set[str]) -> None:
    if fresh := texts - secrets.texts:
        secrets.texts |= fresh
        if listener:
            listener(fresh)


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
