import luigi
import pytest
from luigi.parameter import ParameterVisibility
from luigi.task_register import Register

from luigi_swf._mail.delivery import deliver
from luigi_swf._mail.luigi_errors import error_mail
from luigi_swf.errors import ConfigError


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr(Register, "_reg", list(Register._reg))

    def load(owner=None):
        class Load(luigi.Task):
            region = luigi.Parameter("eu")
            threads = luigi.IntParameter(4, significant=False)
            token = luigi.Parameter("private", visibility=ParameterVisibility.PRIVATE)
            owner_email = owner

        return Load()

    return load


def test_it_reaches_receiver_and_owners_under_luigis_subject(load, configure, inbox, event):
    configure(email={"receiver": "a@example.com, b@example.com", "prefix": "[etl]"})
    email = error_mail(load(["jo@example.com", "a@example.com"]), interactive=False)
    assert email.on == ("failure", "retry")
    assert deliver([(email, event(parameters={"region": "eu", "threads": "4"}))], str) == []
    (mail,) = inbox.mails
    assert mail["Subject"] == "[etl] Luigi: Load(region=eu) FAILED. Host: worker-1"
    assert mail.recipients == ["a@example.com", "b@example.com", "jo@example.com"]


def test_different_classes_share_a_digest_that_filters_still_match(load, inbox, event):
    items = [(error_mail(load("jo@example.com"), False), event(task_id=id)) for id in "ab"]
    assert deliver(items, str) == []
    (mail,) = inbox.mails
    assert mail["Subject"] == "Luigi: Load(region=eu) FAILED. Host: worker-1 (and 1 more)"


@pytest.mark.parametrize(
    ("owner", "settings", "interactive", "is_sent"),
    [
        ("jo@example.com", {}, False, True),
        (None, {}, False, False),
        ("jo@example.com", {"worker": {"send_failure_email": False}}, False, False),
        ("jo@example.com", {"email": {"format": "none", "force_send": True}}, False, False),
        ("jo@example.com", {}, True, False),
        ("jo@example.com", {"email": {"force_send": True}}, True, True),
    ],
)
def test_it_is_sent_when_luigi_would(load, configure, owner, settings, interactive, is_sent):
    configure(**settings)
    assert (error_mail(load(owner), interactive) is not None) == is_sent


def test_a_bad_setting_is_a_config_error(load, configure):
    configure(email={"format": "fancy"})
    with pytest.raises(ConfigError, match=r"\[email\]"):
        error_mail(load(), False)


@pytest.mark.parametrize(("format", "start"), [("plain", "Task failed"), ("html", "<!DOCTYPE")])
def test_sendgrid_goes_through_luigis_sender(load, configure, event, monkeypatch, format, start):
    calls = []
    monkeypatch.setattr(luigi.notifications, "send_email_sendgrid", lambda *a: calls.append(a))
    configure(email={"method": "sendgrid", "format": format})
    assert deliver([(error_mail(load("jo@example.com"), False), event())], str) == []
    ((sender, subject, body, recipients, _),) = calls
    assert (sender, recipients) == ("luigi@example.com", ["jo@example.com"])
    assert subject.startswith("Luigi: Load(")
    assert body.startswith(start)
