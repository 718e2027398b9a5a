"""The text part of a mail whose HTML came from a user's template.

The built-in text would not do: it could tell the readers more than the template means to.
"""

import re
from html.parser import HTMLParser

_BLOCKS = {"blockquote", "div", "h1", "h2", "h3", "h4", "hr", "li", "p", "pre", "table", "tr"}
_UNSEEN = {"script", "style", "title"}


def text_of(html: str) -> str:
    reader = _TextExtractor()
    reader.feed(html)
    reader.close()
    lines = "\n".join(line.rstrip() for line in "".join(reader.parts).splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip() + "\n"


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._unseen = False
        self._preformatted = False
        self._link: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen = tag in _UNSEEN
        self._preformatted |= tag == "pre"
        if tag == "a":
            self._link = dict(attrs).get("href")
        elif tag == "br" or (tag in _BLOCKS and not self.parts[-1].endswith("\n")):
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        self._preformatted &= tag != "pre"
        if tag == "a" and self._link:
            self.parts.append(f" <{self._link}>")
        elif tag in ("td", "th"):
            self.parts.append("  ")
        elif tag in _BLOCKS:
            self.parts.append("\n" if tag in ("div", "li", "tr") else "\n\n")

    def handle_data(self, data: str) -> None:
        if not self._preformatted:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.parts[-1].endswith("\n") else data
        if data and not self._unseen:
            self.parts.append(data)
