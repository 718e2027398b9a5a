"""Mails that wait to be sent, tried again while the service is down."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from luigi_swf._mail.message import Mail, parse_address
from luigi_swf._mail.transports import Refusal, Transport, Unavailable

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15


@dataclass
class _Unsent:
    mail: Mail
    addresses: list[str]
    last_reason: str = ""


class MailQueue:
    def __init__(self, transport: Transport, report: Callable[[str], None]) -> None:
        self._transport = transport
        self._report = report
        self._waiting: list[_Unsent] = []

    def add(self, mail: Mail) -> None:
        """Queue the mail. A bad recipient is reported and does not keep it from the others."""
        parse_address(mail.sender)
        recipients = {}
        for recipient in mail.to:
            try:
                recipients[self._transport.address(recipient)] = recipient
            except ValueError as error:
                self._report(f"mail not sent: {error}")
        addresses, step = list(recipients), self._transport.max_recipients
        for start in range(0, len(addresses), step):
            batch = addresses[start : start + step]
            to = tuple(recipients[address] for address in batch)
            self._waiting.append(_Unsent(replace(mail, to=to), batch))

    def send_once(self) -> None:
        for _ in range(len(self._waiting)):
            # Going to the back keeps one mail that the server chokes on from blocking the rest.
            unsent = self._waiting.pop(0)
            try:
                self._send(unsent)
            except Unavailable as error:
                self._waiting.append(unsent)
                for waiting in self._waiting:
                    waiting.last_reason = str(error)
                return
            except Exception as error:
                self._give_up(unsent.addresses, f"{type(error).__name__}: {error}")

    def retry_for(self, seconds: float) -> None:
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
        while self._waiting and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE)
            self.send_once()
        for unsent in self._waiting:
            self._give_up(unsent.addresses, f"{unsent.last_reason} (tried for {seconds:g} s)")

    def _send(self, unsent: _Unsent) -> None:
        refused: dict[Refusal, list[str]] = {}
        for address, refusal in self._transport.send(unsent.mail, unsent.addresses).items():
            refused.setdefault(refusal, []).append(address)
        for refusal, addresses in refused.items():
            if refusal.is_transient:
                self._waiting.append(_Unsent(unsent.mail, addresses, refusal.reason))
            else:
                self._give_up(addresses, refusal.reason)

    def _give_up(self, addresses: list[str], reason: str) -> None:
        others = f" and {len(addresses) - 3} more" if len(addresses) > 3 else ""
        self._report(f"mail to {', '.join(addresses[:3])}{others} not sent: {reason}")
