"""Our settings, read from Luigi's own config files.

Section and key names ignore case and treat `-` and `_` alike. An empty value is an unset one,
and quotes around a value are dropped.
"""

import configparser
import difflib
import logging
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from luigi_swf.errors import ConfigError

SECTION = "swfscheduler"
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
# The least value of each key that is a number. A whole one means that the key takes no fraction.
_NUMBERS: dict[str, float] = {
    "alarm-walk-limit": 1,
    "callback-timeout-sec": 0.01,
    "cancel-grace-sec": 0.0,
    "cw_api_sleep": 0.0,
    "decider-pid-file-wait-sec": 0.0,
    "late-output-sec": 0.0,
    "max-tasks": 1,
    "mail-retry-sec": 0.0,
    "num-workers": 0,
    "stalled-after-sec": 1.0,
    "task-log-max-mb": 0.01,
    "task-log-retention-days": 0.0,
    "worker-lost-timeout": 1.0,
    "worker-pid-file-wait-sec": 0.0,
}
KEYS = (
    *_NUMBERS,
    "allowed-modules",
    "unversioned-modules",
    "aws_access_key_id",
    "aws_secret_access_key",
    "domain",
    "mail-html-template",
    "mail-subject-template",
    "notifications",
    "task-log-dir",
    "ui-url",
    "worker-task-list",
    *(
        f"{role}-{key}"
        for role in ("decider", "worker")
        for key in ("log", "log-err", "log-out", "pid-file-dir")
    ),
)


def text(key: str, section: str = SECTION) -> str | None:
    """Return a setting without surrounding spaces, or None if it is unset."""
    parser = _parser()
    try:
        values = {
            _unquoted(_stored(parser, name, option), f"[{section}] {key}")
            for name, option in _options(parser, section)
            if _folded(option) == _folded(key)
        } - {""}
    except configparser.Error as error:
        raise ConfigError(f"[{section}] {key}: {explain(error)}") from error
    if len(values) > 1:
        raise ConfigError(f"[{section}] {key} is spelled in two ways with different values")
    value = next(iter(values), None)
    if value is not None and "\n" in value and not key.endswith("-modules"):
        raise ConfigError(f"[{section}] {key} runs over several lines: is the next line indented?")
    return value


def number(key: str, default: float) -> float:
    value, minimum = text(key), _NUMBERS[key]
    if value is None:
        return default
    try:
        parsed = float(value)
    except ValueError:
        parsed = math.nan
    if not minimum <= parsed < math.inf:
        raise ConfigError(f"[{SECTION}] {key} must be a number from {minimum:g} up, not {value!r}")
    if isinstance(minimum, int) and parsed != int(parsed):
        raise ConfigError(f"[{SECTION}] {key} must be a whole number, not {parsed:g}")
    return parsed


def words(key: str) -> list[str]:
    """Return a setting that is a list, separated by commas or spaces."""
    return (text(key) or "").replace(",", " ").split()


def path(key: str, default: str) -> Path:
    """Return a setting that is a path, made absolute. The default lies in `state_dir`."""
    return Path(os.path.abspath(os.path.expanduser(text(key) or state_dir() / default)))


def unknown_keys() -> list[str]:
    """Return a warning for each key of our section that nothing reads."""
    parser, known = _parser(), {_folded(key): key for key in KEYS}
    warnings = []
    for _, option in _options(parser, SECTION):
        if _folded(option) not in known and option not in parser.defaults():
            near = difflib.get_close_matches(_folded(option), known, n=1)
            hint = f"; did you mean {known[near[0]]}?" if near else ""
            warnings.append(f"[{SECTION}] has the unknown key {option!r}{hint}")
    return warnings


def bad_values() -> list[str]:
    """Return the error of each setting that cannot be used. None of them quotes a secret."""
    reads: list[Callable[[], object]] = [log_level, ui_url]
    reads += [partial(number, key, 0) if key in _NUMBERS else partial(text, key) for key in KEYS]
    errors = []
    for read in reads:
        try:
            read()
        except ConfigError as error:
            errors.append(str(error))
    return list(dict.fromkeys(errors))


def explain(error: configparser.Error) -> str:
    """Python's own messages quote the line, which may hold a secret."""
    if isinstance(error, configparser.MissingSectionHeaderError):
        return f"line {error.lineno} of {error.source} comes before any [section]"
    if isinstance(error, configparser.ParsingError):
        return f"line {error.errors[0][0]} of {error.source} is not of the form key = value"
    if isinstance(error, configparser.InterpolationSyntaxError):
        return f"write each % in [{error.section}] {error.option} as %%"
    return str(error).partition(" Raw value")[0]


def has_log_level() -> bool:
    return text("level", "logging") is not None


def log_level() -> int:
    name = (text("level", "logging") or "INFO").upper()
    level = int(name) if name.isdecimal() else logging.getLevelName(name)
    if not isinstance(level, int):
        raise ConfigError(f"[logging] level must be DEBUG, INFO, WARNING or ERROR, not {name!r}")
    return level


def ui_url() -> SplitResult | None:
    """Return the dashboard's address, which mail links to."""
    value = text("ui-url")
    if value is None:
        return None
    with suppress(ValueError):
        url = urlsplit(value)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ConfigError(f"[{SECTION}] ui-url must be an http(s) address, not {value!r}")


def state_dir() -> Path:
    """Return the default home of pid files and logs."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "luigi-swf")


def domain(given: str | None = None) -> str:
    name = given or text("domain")
    if not name:
        raise ConfigError(f"no SWF domain: pass --domain or set [{SECTION}] domain in luigi.cfg")
    return name


def _parser() -> Any:
    try:
        from luigi.configuration import get_config

        return get_config()
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"Luigi cannot read its config: save it as UTF-8, and use a UTF-8 locale ({error})"
        ) from error
    except configparser.MissingSectionHeaderError as error:
        if not error.line.startswith("\ufeff"):
            raise ConfigError(explain(error)) from None
        raise ConfigError(
            f"Luigi cannot read {error.source}: save it as UTF-8 without a byte order mark"
        ) from error
    except configparser.Error as error:
        raise ConfigError(explain(error)) from None


def _options(parser: Any, section: str) -> list[tuple[str, str]]:
    """Return a section's keys, each with the section's name as the file spells it."""
    tables: Any = getattr(parser, "data", None) or {
        name: parser.options(name) for name in parser.sections()
    }
    matching = (name for name in tables if _folded(name) == _folded(section))
    return [(name, option) for name in matching for option in tables[name]]


def _unquoted(value: str, setting: str) -> str:
    if quoted := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", value):
        return quoted[2].strip()
    # Luigi keeps such a comment in the value, where it would become part of a name or a path.
    if re.search(r"(^|\s)[#;]", value):
        raise ConfigError(f"{setting} ends in a comment: move that to a line of its own")
    return value


def _stored(parser: Any, section: str, option: str) -> str:
    if getattr(parser, "data", None):
        value = parser.get(section, option)
        return " ".join(map(str, value)) if isinstance(value, list) else str(value).strip()
    # Luigi's own get() prefers the spelling with underscores and warns about dashes.
    return str(configparser.ConfigParser.get(parser, section, option)).strip()


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "-")
