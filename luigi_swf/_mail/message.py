"""A rendered mail, and its form on the wire."""

import re
from dataclasses import dataclass
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr

from luigi_swf._text import one_line

_LIST_ENTRY = re.compile(r'(?:"[^"]*"|[^,])+')
_ADDRESS = re.compile(r"([\w.!#$%&'*+/=?^`{|}~-]+)(?:@([\w.-]+))?", re.ASCII)
_ENCODED_WORD = re.compile(r"=\?(?=[^?]*\?[bq]\?)", re.IGNORECASE)
# Not every relay takes 8-bit bodies.
_POLICY = policy.SMTP.clone(cte_type="7bit")


@dataclass(frozen=True)
class Content:
    subject: str
    text: str
    html: str


@dataclass(frozen=True)
class Mail:
    sender: str
    to: tuple[str, ...]
    content: Content

    def as_bytes(self) -> bytes:
        sender = parse_address(self.sender)
        message = EmailMessage(_POLICY)
        message["Subject"] = header_text(self.content.subject)
        message["From"] = sender
        message["To"] = [parse_address(name) for name in self.to]
        message["Date"] = formatdate(localtime=True)
        message["Message-ID"] = make_msgid(domain=sender.domain or "localhost")
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(self.content.text)
        message.add_alternative(self.content.html, subtype="html")
        return message.as_bytes()


def header_text(text: str) -> str:
    """Keep text on one line, also for a reader that decodes `=?utf-8?q?=0A?=` in it."""
    return _ENCODED_WORD.sub("= ?", one_line(text))


def split_recipients(entries: tuple[str, ...]) -> list[str]:
    """Split at commas, as Luigi does, but not inside a quoted name. Repeats are dropped."""
    names = (name.strip() for entry in entries for name in _LIST_ENTRY.findall(entry))
    return list(dict.fromkeys(filter(None, names)))


def parse_address(text: str) -> Address:
    """Read `user@host`, `Name <user@host>` or a local user's name."""
    name, address = parseaddr(text)
    user, at, host = address.partition("@")
    match = _ADDRESS.fullmatch(user + at + host.encode("idna").decode())
    # parseaddr() makes the best of anything: it reads "a@x b@y" or an ARN as some other address.
    if not match or not text.isprintable() or (text != address and f"<{address}>" not in text):
        raise ValueError(f"{text!r} is not a mail address")
    return Address(header_text(name), match[1], match[2] or "")


def shortened(text: str, limit: int) -> str:
    """Cut out the middle: both ends of a subject or a traceback say the most."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]} ... {text[len(text) - max(limit - head - 5, 0) :]}"
