"""Page sizes and page tokens. A token holds all its own state, so it outlasts a restart."""

import base64
import json
import zlib
from collections.abc import Iterable
from itertools import islice
from typing import Any

from luigi_swf.local.faults import invalid
from luigi_swf.local.wire import Json

_TOKEN_SECONDS = 24 * 3600


class Pager:
    """Pages one request. Its tokens fit only the same operation with the same arguments."""

    def __init__(self, operation: str, request: Json, now: float) -> None:
        self._operation = operation
        self._request = request
        self._now = now
        self.size: int = request.get("maximumPageSize") or 1000
        self.reverse: bool = request.get("reverseOrder", False)
        # What was given to `token` for the previous page.
        self.place: Any = None
        if token := request.get("nextPageToken"):
            self.place = self._read(token)

    def token(self, place: object) -> str:
        # As UTF-8, even the longest name leaves a token inside its 2,048 characters.
        body = json.dumps([self._now, place], ensure_ascii=False).encode()
        return base64.b64encode(self._checksum(body) + body).decode()

    def page(self, member: str, placed_items: Iterable[tuple[object, Json]]) -> Json:
        """Make a reply from the first items. Its token holds the place of the next one."""
        found = list(islice(placed_items, self.size + 1))
        reply: Json = {member: [item for _, item in found[: self.size]]}
        if len(found) > self.size:
            reply["nextPageToken"] = self.token(found[-1][0])
        return reply

    def _read(self, token: str) -> Any:
        try:
            content = base64.b64decode(token, validate=True)
        except ValueError:
            raise invalid("Invalid token") from None
        if content[:4] != self._checksum(content[4:]):
            raise invalid("Invalid token")
        issued, place = json.loads(content[4:])
        if self._now - issued > _TOKEN_SECONDS:
            raise invalid("Invalid token: it has expired")
        return place

    def _checksum(self, body: bytes) -> bytes:
        arguments = {
            name: value
            for name, value in self._request.items()
            if value and name not in ("nextPageToken", "maximumPageSize", "identity")
        }
        scope = json.dumps([self._operation, arguments], sort_keys=True).encode()
        return zlib.crc32(scope + body).to_bytes(4, "big")
