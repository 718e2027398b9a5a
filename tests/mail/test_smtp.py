import socket

import pytest
from aiosmtpd.smtp import AuthResult
from harness import every

from luigi_swf._mail.delivery import deliver
from luigi_swf.notify import Email

# aiosmtpd warns about its own attribute, and about a login without STARTTLS.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
LOGIN = {"username": "luigi", "password": "hunter2"}


def authenticator(server, session, envelope, mechanism, data):
    return AuthResult(success=(data.login, data.password) == (b"luigi", b"hunter2"), handled=False)


@pytest.fixture
def send(event):
    return lambda *tos: deliver([(Email(to), event()) for to in tos or ["ops@example.com"]], str)


def test_starttls_with_login(smtp_server, certificate, configure, send):
    inbox = smtp_server(tls_context=certificate(), authenticator=authenticator, auth_required=True)
    configure(smtp={"host": f"127.0.0.1:{inbox.port}", "port": 0, **LOGIN})
    assert send() == []
    assert [(mail.encrypted, mail.logged_in) for mail in inbox.mails] == [(True, True)]


def test_ssl_with_login(smtp_server, certificate, configure, send):
    inbox = smtp_server(
        ssl_context=certificate(), authenticator=authenticator, auth_require_tls=False
    )
    configure(smtp={"ssl": True, **LOGIN})
    assert send() == []
    assert [(mail.encrypted, mail.logged_in) for mail in inbox.mails] == [(True, True)]


@pytest.mark.parametrize("mode", ["tls_context", "ssl_context"])
@pytest.mark.parametrize("flaw", [{"trusted": False}, {"address": "192.0.2.1"}])
def test_a_bad_certificate_is_refused_at_once(
    smtp_server, certificate, configure, send, clock, mode, flaw
):
    inbox = smtp_server(**{mode: certificate(**flaw)})
    configure(smtp={"ssl": mode == "ssl_context"})
    (problem,) = send()
    assert "certificate" in problem
    assert (inbox.mails, clock.now) == ([], 0)


def test_no_tls_skips_starttls(smtp_server, certificate, configure, send):
    inbox = smtp_server(tls_context=certificate(trusted=False))
    configure(smtp={"no_tls": True})
    assert send() == []
    assert not inbox.mails[0].encrypted


def test_a_password_goes_unencrypted_only_when_asked(smtp_server, configure, send):
    inbox = smtp_server(authenticator=authenticator, auth_require_tls=False)
    configure(smtp=LOGIN)
    assert "offers no STARTTLS" in send()[0]
    configure(smtp={"no_tls": True})
    assert send() == []
    assert [mail.logged_in for mail in inbox.mails] == [True]


def test_a_wrong_password_is_not_retried(smtp_server, certificate, configure, send, clock):
    smtp_server(tls_context=certificate(), authenticator=authenticator)
    configure(smtp={"username": "luigi", "password": "wrong"})
    (problem,) = send()
    assert "535" in problem
    assert clock.now == 0


def test_a_server_that_comes_back_gets_each_mail_once(smtp_server, send, clock):
    inbox = smtp_server(running=False)

    def come_back():
        clock.on_sleep = lambda: None
        inbox.start()

    clock.on_sleep = come_back
    assert send("a@example.com", "b@example.com") == []
    assert sorted(mail["To"] for mail in inbox.mails) == ["a@example.com", "b@example.com"]


@pytest.mark.parametrize(("setting", "total"), [("", 60), ("5", 5), ("0", 0), ("9999", 240)])
def test_a_dead_server_is_retried_for_one_bounded_time(configure, send, clock, setting, total):
    configure(swfscheduler={"mail-retry-sec": setting})
    problems = send("a@example.com", "b@example.com")
    assert len(problems) == 2
    assert every("not sent: SMTP server 127.0.0.1" in problem for problem in problems)
    assert clock.now == total


def test_a_silent_server_is_not_waited_for_once_per_mail(configure, send):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(
            smtp={"port": silent.getsockname()[1], "timeout": 0.05},
            swfscheduler={"mail-retry-sec": 0},
        )
        assert len(send(*(f"user{n}@example.com" for n in range(20)))) == 20
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_each_recipient_is_retried_or_given_up_alone(inbox, send):
    inbox.replies = {"grey@example.com": ["451 later"] * 2, "gone@example.com": ["550 no user"] * 9}
    (problem,) = send(["ok@example.com", "grey@example.com", "gone@example.com"])
    assert "gone@example.com not sent" in problem
    assert "550 no user" in problem
    assert [mail.recipients for mail in inbox.mails] == [["ok@example.com"], ["grey@example.com"]]


def test_a_421_midway_loses_no_recipient(inbox, send):
    inbox.replies = {"b@example.com": ["421 closing"]}
    assert send(["a@example.com", "b@example.com"]) == []
    assert [mail.recipients for mail in inbox.mails] == [["a@example.com", "b@example.com"]]


def test_a_dropped_goodbye_does_not_send_twice(inbox, send):
    inbox.quit_reply = None
    assert send() == []
    assert len(inbox.mails) == 1


def test_address_forms(inbox, send):
    assert send(['"Doe, Jo" <jo@example.com>, root,', "a@bücher.example", "jo@example.com"]) == []
    assert inbox.mails[0].recipients == ["jo@example.com", "root", "a@xn--bcher-kva.example"]


@pytest.mark.parametrize(
    "bad", ["a@x b@y", "a@x\nBcc: b@y", "arn:aws:sns:us-east-1:1:t", "ü@example.com", "a@"]
)
def test_a_bad_address_does_not_keep_the_mail_from_the_rest(inbox, send, bad):
    (problem,) = send([bad, "ops@example.com"])
    assert "is not a mail address" in problem
    assert inbox.mails[0].recipients == ["ops@example.com"]


def test_format_none_switches_mail_off(inbox, configure, send):
    configure(email={"format": "none"})
    assert (send(), inbox.mails) == ([], [])


def test_a_bad_retry_setting_is_reported_and_the_mail_still_goes(inbox, configure, send):
    configure(swfscheduler={"mail-retry-sec": "soon"})
    assert "mail-retry-sec" in send()[0]
    assert len(inbox.mails) == 1
