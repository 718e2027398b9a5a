"""Hand one mail to the service that Luigi's `[email] method` names."""

import re
import smtplib
import ssl
import uuid
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import luigi.notifications

from luigi_swf._mail.message import Mail, header_text, parse_address, shortened

_TOPIC_ARN = re.compile(r"arn:[\w-]+:sns:[\w-]+:\d+:[\w.-]+")
_SES_MAX_RECIPIENTS = 50
_SNS_MAX_SUBJECT = 99
_SNS_MAX_BYTES = 262_144


@dataclass(frozen=True)
class Refusal:
    reason: str
    is_transient: bool = False


class Unavailable(Exception):
    """The service is down, so other mails need not try it now."""


class Transport(ABC):
    max_recipients = 100

    def address(self, recipient: str) -> str:
        """Return the recipient as the service wants it, or raise ValueError."""
        return parse_address(recipient).addr_spec

    @abstractmethod
    def send(self, mail: Mail, addresses: Sequence[str]) -> dict[str, Refusal]:
        """Return the addresses that were refused, or raise Unavailable."""


def configured() -> Transport:
    kinds: dict[str, type[Transport]] = {"smtp": Smtp, "ses": Ses, "sns": Sns, "sendgrid": Sendgrid}
    return kinds[luigi.notifications.email().method]()


class Smtp(Transport):
    def __init__(self) -> None:
        with warnings.catch_warnings():
            # Luigi warns that its own defaults of None are not strings.
            warnings.simplefilter("ignore", UserWarning)
            self._settings: Any = luigi.notifications.smtp()
        self._host, self._port = self._settings.host or "localhost", self._settings.port
        # smtplib accepts "host:port" too, but then checks the certificate against all of it.
        if not self._port and (match := re.fullmatch(r"([^:]+):(\d+)", self._host)):
            self._host, self._port = match[1], int(match[2])

    def send(self, mail: Mail, addresses: Sequence[str]) -> dict[str, Refusal]:
        server = f"SMTP server {self._host}" + (f":{self._port}" if self._port else "")
        try:
            replies = self._converse(mail, addresses)
        except smtplib.SMTPRecipientsRefused as error:
            if any(code == 421 for code, _ in error.recipients.values()):
                raise Unavailable(f"{server} is shutting down") from error
            replies = error.recipients
        except smtplib.SMTPResponseException as error:
            if error.smtp_code == 421:
                raise Unavailable(f"{server} answered 421 {_text(error.smtp_error)}") from error
            return dict.fromkeys(addresses, _reply(server, error.smtp_code, error.smtp_error))
        except ssl.SSLCertVerificationError as error:
            reason = (
                f"the certificate of {server} is not trusted ({error.verify_message}): "
                "name its authority in SSL_CERT_FILE"
            ) + ("" if self._settings.ssl else ", or set [smtp] no_tls")
            return dict.fromkeys(addresses, Refusal(reason))
        except OSError as error:
            dropped = isinstance(error, smtplib.SMTPServerDisconnected | ssl.SSLEOFError)
            if dropped or not isinstance(error, smtplib.SMTPException | ssl.SSLError):
                raise Unavailable(f"{server}: {error}") from error
            return dict.fromkeys(addresses, Refusal(f"{server}: {error}"))
        return {address: _reply(server, *reply) for address, reply in replies.items()}

    def _converse(self, mail: Mail, addresses: Sequence[str]) -> dict[str, tuple[int, bytes]]:
        sender, data = self.address(mail.sender), mail.as_bytes()
        with closing(self._connect()) as connection:
            self._secure_and_log_in(connection)
            refused = connection.sendmail(sender, addresses, data)
            # The mail is accepted: a failed goodbye must not send it again.
            with suppress(OSError):
                connection.quit()
        return refused

    def _connect(self) -> smtplib.SMTP:
        options: dict[str, Any] = {
            "local_hostname": self._settings.local_hostname or None,
            "timeout": self._settings.timeout or 60,
        }
        if self._settings.ssl:
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(self._host, self._port, context=context, **options)
        return smtplib.SMTP(self._host, self._port, **options)

    def _secure_and_log_in(self, connection: smtplib.SMTP) -> None:
        settings = self._settings
        logs_in = settings.username and settings.password
        connection.ehlo_or_helo_if_needed()
        if not settings.ssl and not settings.no_tls:
            if connection.has_extn("starttls"):
                connection.starttls(context=ssl.create_default_context())
            elif logs_in:
                raise smtplib.SMTPNotSupportedError(
                    "it offers no STARTTLS; set [smtp] no_tls to send the password unencrypted"
                )
        if logs_in:
            connection.login(settings.username, settings.password)


class Ses(Transport):
    max_recipients = _SES_MAX_RECIPIENTS

    def __init__(self) -> None:
        self._service = _AwsService("ses")

    def send(self, mail: Mail, addresses: Sequence[str]) -> dict[str, Refusal]:
        # SES takes the recipients from the To header.
        refusal = self._service.call(
            "send_raw_email",
            Source=self.address(mail.sender),
            RawMessage={"Data": mail.as_bytes()},
        )
        return dict.fromkeys(addresses, refusal) if refusal else {}


class Sns(Transport):
    max_recipients = 1

    def address(self, recipient: str) -> str:
        if not _TOPIC_ARN.fullmatch(recipient):
            raise ValueError(f"[email] method is sns, and {recipient!r} is not a topic's ARN")
        return recipient

    def send(self, mail: Mail, addresses: Sequence[str]) -> dict[str, Refusal]:
        (topic,) = addresses
        subject = header_text(mail.content.subject).encode("ascii", "replace").decode()
        queued = {"MessageGroupId": "luigi-swf", "MessageDeduplicationId": uuid.uuid4().hex}
        refusal = _AwsService("sns", region=topic.split(":")[3]).call(
            "publish",
            **(queued if topic.endswith(".fifo") else {}),
            TopicArn=topic,
            Subject=shortened(subject, _SNS_MAX_SUBJECT),
            Message=mail.content.text.encode()[:_SNS_MAX_BYTES].decode(errors="ignore") or subject,
        )
        return {topic: refusal} if refusal else {}


class Sendgrid(Transport):
    """Luigi's own sender, which needs the `sendgrid` package and takes one body."""

    def send(self, mail: Mail, addresses: Sequence[str]) -> dict[str, Refusal]:
        content = mail.content
        body = content.html if luigi.notifications.email().format == "html" else content.text
        try:
            luigi.notifications.send_email_sendgrid(
                mail.sender, header_text(content.subject), body, list(addresses), None
            )
        except Exception as error:
            status = getattr(error, "status_code", 0)
            if isinstance(error, OSError) or status == 429 or status >= 500:
                raise Unavailable(f"SendGrid: {error}") from error
            return dict.fromkeys(addresses, Refusal(f"SendGrid: {error}"))
        return {}


class _AwsService:
    """Loads boto3 only for those who send through AWS."""

    def __init__(self, name: str, region: str | None = None) -> None:
        from luigi_swf._swf import aws

        self._name = name.upper()
        self._client = aws.client(name, region=region)

    def call(self, operation: str, **request: Any) -> Refusal | None:
        from luigi_swf._swf import aws

        try:
            getattr(self._client, operation)(**request)
        except aws.AWS_ERRORS as error:
            reason = f"{self._name}: {aws.explain(error)}"
            if aws.is_transient(error) or aws.error_code(error) == "Throttled":
                raise Unavailable(reason) from error
            return Refusal(reason)
        return None


def _reply(server: str, code: int, text: bytes | str) -> Refusal:
    return Refusal(f"{server} answered {code} {_text(text)}", is_transient=400 <= code < 500)


def _text(reply: bytes | str) -> str:
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply
