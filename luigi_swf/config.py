"""Our settings, read from Luigi's own config files.

Section and key names ignore case and treat `-` and `_` alike. An empty value is an unset one.
"""

import configparser
import logging
import math
import os
from pathlib import Path
from typing import Any

from luigi_swf.errors import ConfigError

SECTION = "swfscheduler"
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


def text(key: str, section: str = SECTION) -> str | None:
    """Return a setting without surrounding spaces, or None if it is unset."""
    from luigi.configuration import get_config

    parser = get_config()
    tables: Any = getattr(parser, "data", None) or {
        name: parser.options(name) for name in parser.sections()
    }
    try:
        values = {
            _stored(parser, name, option)
            for name, options in tables.items()
            if _folded(name) == _folded(section)
            for option in options
            if _folded(option) == _folded(key)
        } - {""}
    except configparser.Error as error:
        raise ConfigError(f"[{section}] {key}: {error}") from error
    if len(values) > 1:
        raise ConfigError(f"[{section}] {key} is spelled in two ways with different values")
    value = next(iter(values), None)
    if value is not None and "\n" in value and key != "allowed-modules":
        raise ConfigError(f"[{section}] {key} runs over several lines: is the next line indented?")
    return value


def number(key: str, default: float, minimum: float = 0) -> float:
    value = text(key)
    if value is None:
        return default
    try:
        parsed = float(value)
    except ValueError:
        parsed = math.nan
    if not minimum <= parsed < math.inf:
        raise ConfigError(f"[{SECTION}] {key} must be a number from {minimum:g} up, not {value!r}")
    return parsed


def integer(key: str, default: int, minimum: int = 0) -> int:
    value = number(key, default, minimum)
    if value != int(value):
        raise ConfigError(f"[{SECTION}] {key} must be a whole number, not {value:g}")
    return int(value)


def words(key: str) -> list[str]:
    """Return a setting that is a list, separated by commas or spaces."""
    return (text(key) or "").replace(",", " ").split()


def log_level() -> int:
    name = (text("level", "logging") or "INFO").upper()
    level = int(name) if name.isdecimal() else logging.getLevelName(name)
    if not isinstance(level, int):
        raise ConfigError(f"[logging] level must be DEBUG, INFO, WARNING or ERROR, not {name!r}")
    return level


def state_dir() -> Path:
    """Return the default home of pid files and logs."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "luigi-swf")


def domain(given: str | None = None) -> str:
    name = given or text("domain")
    if not name:
        raise ConfigError(f"no SWF domain: pass --domain or set [{SECTION}] domain in luigi.cfg")
    return name


def _stored(parser: Any, section: str, option: str) -> str:
    if getattr(parser, "data", None):
        value = parser.get(section, option)
        return " ".join(map(str, value)) if isinstance(value, list) else str(value).strip()
    # Luigi's own get() prefers the spelling with underscores and warns about dashes.
    return str(configparser.ConfigParser.get(parser, section, option)).strip()


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "-")
