"""Alarm names: `(luigi-swf) KIND: FAMILY (MODULE) [DOMAIN/VERSION]`, then ` #DIGEST` if needed.

The name alone says whether an alarm is ours, and in which scope.
"""

import hashlib
import re
from dataclasses import dataclass

from luigi_swf._alarms.rules import KINDS, AlarmKind, Rule, Scope
from luigi_swf._text import printable

PREFIX = "(luigi-swf) "
_MAX_NAME = 255
_MAX_SCOPE = 100
_DIGEST = 8
_START = re.escape(PREFIX) + f"(?:{'|'.join(kind.label for kind in KINDS)}): "


@dataclass(frozen=True)
class Slot:
    """One kind of alarm on one task family. Several rules may share it."""

    kind: AlarmKind
    family: str
    module: str

    @property
    def old_name(self) -> str:
        """The whole name in 0.14.1, and the beginning of ours."""
        return f"{PREFIX}{self.kind.label}: {self.family} ({self.module})"

    def name(self, scope: Scope) -> str:
        ending = _ending(scope)
        room = _MAX_NAME - len(ending) - len(" #") - _DIGEST
        return _fitted(self.old_name, " ".join(printable(self.old_name).split()), room) + ending

    def name_for(self, rule: Rule, scope: Scope) -> str:
        """The name that tells this rule from the slot's others."""
        settings = (rule.topics, rule.threshold, rule.period, rule.evaluation_periods)
        return f"{self.name(scope)} #{_digest(ascii(settings))}"


def is_in_scope(name: str, scope: Scope) -> bool:
    return bool(re.fullmatch(f"{_START}.+{re.escape(_ending(scope))}", without_digest(name)))


def without_digest(name: str) -> str:
    return re.sub(f" #[0-9a-f]{{{_DIGEST}}}$", "", name)


def is_old_name(name: str, family: str) -> bool:
    return bool(re.fullmatch(rf"{_START}{re.escape(family)} \([^()]+\)", name))


def _ending(scope: Scope) -> str:
    # SWF allows no "/" in a domain or a version. A "[" could make one scope end like another.
    text = f"{scope.domain}/{scope.version}"
    return f" [{_fitted(text, text.replace('[', '('), _MAX_SCOPE)}]"


def _fitted(original: str, clean: str, room: int) -> str:
    """Keep texts distinct that cleaning or cutting would make alike."""
    if clean == original and len(original) <= room:
        return original
    return f"{clean[: room - _DIGEST - 1]}~{_digest(original)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_DIGEST]
