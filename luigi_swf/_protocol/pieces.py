"""Send a payload that is too long for one SWF field as numbered pieces."""

from luigi_swf._protocol.limits import PAYLOAD_CHARS
from luigi_swf._protocol.names import digest

_PIECE_CHARS = PAYLOAD_CHARS - 200


class Parcel:
    """A payload cut into pieces that each fit a field."""

    def __init__(self, text: str) -> None:
        self.name = digest([text])
        parts = [text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS)]
        self.pieces = [f"{self.name} {n} {len(parts)} {part}" for n, part in enumerate(parts)]


class Parcels:
    """Collects pieces, which may come in any order and more than once."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[int, str]] = {}
        self._sizes: dict[str, int] = {}

    def add(self, piece: str) -> str:
        """Keep a piece and return its parcel's name. Raises ValueError for other text."""
        name, number, size, part = piece.split(" ", 3)
        self._sizes[name] = int(size)
        self._parts.setdefault(name, {})[int(number)] = part
        return name

    def discard(self, name: str) -> None:
        self._parts.pop(name, None)
        self._sizes.pop(name, None)

    def has(self, name: str, number: int) -> bool:
        return number in self._parts.get(name, ())

    def whole(self, name: str) -> str | None:
        parts = self._parts.get(name)
        if not parts or len(parts) < self._sizes[name]:
            return None
        text = "".join(parts[number] for number in sorted(parts))
        return text if digest([text]) == name else None
