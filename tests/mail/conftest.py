import datetime
import ipaddress
import socket
import ssl
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from luigi.configuration import LuigiConfigParser

from luigi_swf._mail import luigi_errors, mail_queue
from luigi_swf.notify import Context


@pytest.fixture(autouse=True)
def configure(monkeypatch):
    """Set Luigi's config for one test: configure(smtp={"port": 25})."""
    parser = LuigiConfigParser()
    monkeypatch.setattr(LuigiConfigParser, "_instance", parser)

    def configure(**sections):
        parser.read_dict(sections)
        luigi_errors._receivers.cache_clear()

    # Until a test starts a server, mail goes to a port of ours on which nothing listens.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(
            email={"sender": "luigi@example.com"},
            smtp={"host": "127.0.0.1", "port": closed.getsockname()[1], "local_hostname": "test"},
        )
        yield configure
    luigi_errors._receivers.cache_clear()


class Clock:
    def __init__(self):
        self.now = 0
        self.on_sleep = lambda: None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.on_sleep()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The time that the outbox waits by."""
    clock = Clock()
    monkeypatch.setattr(mail_queue, "time", clock)
    return clock


@pytest.fixture
def event():
    def event(**fields):
        defaults = {
            "event": "failure",
            "scope": "task",
            "task_id": "Load_eu_0123456789",
            "family": "Load",
            "parameters": {"region": "eu"},
            "attempt": 2,
            "max_attempts": 3,
            "exception": "OSError: disk full",
            "traceback": 'Traceback:\n  File "load.py", line 7\nOSError: disk full',
            "host": "worker-1",
            "duration": 75.0,
            "log_location": "s3://logs/load.log",
            "domain": "prod",
            "workflow_id": "Daily_99914b932b",
            "run_id": "22a/b+c=",
            "counts": {"done": 4, "failed": 1},
            "retry_command": "luigi-swf retry Daily Load",
            "mark_done_command": "luigi-swf mark-done Daily Load",
        }
        return Context(**defaults | fields)

    return event


class Inbox:
    """An aiosmtpd handler. `replies` holds, by recipient, refusals to give before accepting."""

    def __init__(self):
        self.mails = []
        self.replies = {}
        self.quit_reply = "221 Bye"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.replies.get(address):
            return self.replies[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        mail.raw = envelope.content
        mail.sender, mail.recipients = envelope.mail_from, envelope.rcpt_tos
        mail.encrypted = server.transport.get_extra_info("ssl_object") is not None
        mail.logged_in = session.authenticated
        mail.text, mail.html = (part.get_content() for part in mail.iter_parts())
        self.mails.append(mail)
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        if self.quit_reply is None:
            server.transport.abort()
        return self.quit_reply or "221 Bye"


class _BoundController(Controller):
    """Serves on a socket that is already bound, so that parallel tests cannot take its port."""

    def __init__(self, handler, listener, **options):
        host, port = listener.getsockname()
        super().__init__(handler, host, port, server_hostname="test", ready_timeout=60, **options)
        self._listener = listener

    def _create_server(self):
        return self.loop.create_server(
            self._factory_invoker, sock=self._listener, ssl=self.ssl_context
        )


@pytest.fixture
def smtp_server(configure):
    """Make a server and point Luigi's config at it. With running=False, call start() later."""
    controllers = []

    def smtp_server(running=True, **options):
        inbox = Inbox()
        listener = socket.socket()
        listener.bind(("127.0.0.1", 0))
        inbox.port = listener.getsockname()[1]
        configure(smtp={"port": inbox.port})

        def start():
            controllers.append(_BoundController(inbox, listener, **options))
            controllers[-1].start()

        inbox.start = start
        if running:
            start()
        return inbox

    yield smtp_server
    for controller in controllers:
        controller.stop()


@pytest.fixture
def inbox(smtp_server):
    return smtp_server()


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """Make a server's TLS context, with a self-signed certificate."""

    def certificate(trusted=True, address="127.0.0.1"):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mail test")])
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        signed = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(names, critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        (tmp_path / "cert.pem").write_bytes(signed.public_bytes(pem))
        (tmp_path / "key.pem").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        if trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
        return context

    return certificate
