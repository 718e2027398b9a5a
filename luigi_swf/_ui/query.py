"""The fields of a request from the page."""

import re
from collections.abc import Callable

from luigi_swf._protocol.payload import Json
from luigi_swf.errors import LuigiSwfError


class Query(dict[str, str]):
    def text(self, name: str) -> str:
        return self.get(name, "")

    def required(self, name: str) -> str:
        if not self.get(name):
            raise LuigiSwfError(f"the address names no {name}")
        return self[name]

    def number(self, name: str) -> int:
        return int(self._matching(name, r"[0-9]{1,9}", "a whole number"))

    def offset(self, rows: int, page: int) -> int:
        """A list may have shrunk, so an offset past its end means its last page."""
        return min(self.number("offset"), max(0, rows - 1) // page * page)

    def time(self, name: str) -> float:
        return float(self._matching(name, r"[0-9]{1,12}(\.[0-9]+)?", "a time in seconds"))

    def _matching(self, name: str, pattern: str, noun: str) -> str:
        text = self.get(name) or "0"
        if not re.fullmatch(pattern, text):
            raise LuigiSwfError(f"{name} must be {noun}, not {text[:20]!r}")
        return text


Call = Callable[[Query], Json]
