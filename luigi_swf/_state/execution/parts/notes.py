"""Remarks on a workflow, which `status` shows."""

from luigi_swf._protocol.payload import Json
from luigi_swf._text import cut

_KEPT = 50
_CHARS = 500


class Notes:
    def __init__(self) -> None:
        self.latest: list[str] = []
        self.ignored: list[str] = []  # on ignored signals, until a marker records them

    def add(self, text: str) -> None:
        self.latest.append(cut(text, _CHARS))
        del self.latest[:-_KEPT]

    def add_once(self, text: str) -> None:
        if text not in self.latest:
            self.add(text)

    def ignore(self, signal: str, reason: str) -> None:
        self.add(f"Ignored the signal {signal!r}: {reason}")
        self.ignored.append(self.latest[-1])

    def forget_ignored(self, count: int | None = None) -> None:
        del self.ignored[:count]

    def save(self) -> Json:
        return {"notes": self.latest, "ignored": self.ignored}

    def restore(self, saved: Json) -> None:
        self.latest, self.ignored = saved["notes"], saved["ignored"]
