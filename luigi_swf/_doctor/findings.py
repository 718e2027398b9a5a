"""What the doctor has found, in a form that holds no secret."""

import re
from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json
from luigi_swf._text import cut, one_line

OK, PROBLEM, SKIPPED = "ok", "problem", "skipped"
# AWS's errors name the caller, the account and the key.
_PRIVATE = re.compile(r"arn:\S+|\b\d{12}\b|\b(AKIA|ASIA)\w{12,}")


@dataclass
class Findings:
    setup: dict[str, str] = field(default_factory=dict)
    checks: list[dict[str, str]] = field(default_factory=list)
    missing_actions: list[str] = field(default_factory=list)
    behaviours: dict[str, str] = field(default_factory=dict)
    timings_ms: dict[str, int] = field(default_factory=dict)
    cost: Json = field(default_factory=dict)

    @property
    def is_well(self) -> bool:
        return all(each["result"] != PROBLEM for each in self.checks)

    def add(self, name: str, result: str, text: str) -> None:
        public = one_line(cut(_PRIVATE.sub("***", text), 600))
        self.checks.append({"name": name, "result": result, "text": public})
