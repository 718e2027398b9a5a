import html

import pytest
from harness import every

from luigi_swf._mail.delivery import deliver
from luigi_swf.notify import Callback, Email

OPS = Email("ops@example.com")


@pytest.fixture
def received(inbox):
    def received(email, *events, mask=str, problems=()):
        assert deliver([(email, event) for event in events], mask) == list(problems)
        (mail,) = inbox.mails
        return mail

    return received


@pytest.fixture
def template(tmp_path):
    def template(text, name="mail.j2"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return template


def test_the_built_in_mail_says_it_all_in_text_and_html(received, event):
    mail = received(OPS, event(log_url="http://ui/log?a=1&b=2", retry_url="http://ui/retry"))
    assert mail["Subject"] == "Task failed: Load(region=eu)"
    assert (mail["From"], mail["To"]) == ("luigi@example.com", "ops@example.com")
    for expected in (
        *("Load_eu_0123456789", "2 of 3", "OSError: disk full", 'File "load.py", line 7'),
        *("worker-1", "1 min 15 s", "s3://logs/load.log", "Daily_99914b932b", "22a/b+c="),
        *("4 done, 1 failed", "luigi-swf retry Daily Load", "luigi-swf mark-done Daily Load"),
        *("http://ui/log?a=1&b=2", "http://ui/retry"),
    ):
        assert expected in mail.text
        assert expected in html.unescape(mail.html)


@pytest.mark.parametrize(
    ("scope", "name", "subject"),
    [
        ("task", "retry", "Task will retry"),
        ("task", "success", "Task succeeded"),
        ("task", "task-failure", "Task failed"),
        ("task", "task-retry", "Task will retry"),
        ("workflow", "success", "Workflow succeeded"),
        ("workflow", "failure", "Workflow failed"),
        ("workflow", "cancel", "Workflow cancelled"),
    ],
)
def test_each_event_has_its_subject(received, event, configure, scope, name, subject):
    configure(email={"prefix": "[etl]"})
    sparse = {"parameters": {}, "host": "", "duration": None, "log_location": None, "counts": {}}
    mail = received(OPS, event(scope=scope, event=name, max_attempts=None, **sparse))
    assert mail["Subject"] == f"[etl] {subject}: Load"
    assert "None" not in mail.text + mail.html


def test_a_failed_workflow_lists_its_failed_tasks(received, event):
    mail = received(OPS, event(scope="workflow", failed_tasks=["A_1", "B_2"], counts={"failed": 9}))
    for body in (mail.text, mail.html):
        assert every(expected in body for expected in ("A_1", "B_2", "and 7 more"))


@pytest.mark.parametrize(
    "value",
    ["x\r\nBcc: b@example.com", "x\u2028Bcc: b@example.com", "=?utf-8?q?=0ABcc:_b@x?=", "é\udc80"],
)
def test_no_value_can_add_a_header(received, event, value):
    mail = received(OPS, event(parameters={"p": value}, exception=value))
    assert "Bcc" not in mail
    assert mail.recipients == ["ops@example.com"]
    assert mail["Subject"].isprintable()
    assert mail["Subject"].endswith(")")
    assert mail.raw.isascii()


@pytest.mark.parametrize("count", [1, 30])
def test_markup_and_escapes_stay_text(received, event, count):
    nasty = '"><script>\x1b[31m'
    fields = dict.fromkeys(("exception", "traceback", "host", "retry_command", "log_url"), nasty)
    events = [
        event(
            task_id=f"{nasty}{n}",
            family=nasty + "x" * min(n, 9),
            parameters={nasty: nasty},
            **fields,
        )
        for n in range(count)
    ]
    mail = received(OPS, *events)
    assert "<script" not in mail.html
    assert "&lt;script&gt;\\x1b[31m" in mail.html
    assert "\x1b" not in mail.text + mail["Subject"]


def test_a_long_traceback_keeps_its_end(received, event, configure):
    configure(email={"traceback_max_length": 200})
    mail = received(OPS, event(traceback="frame\n" * 5000 + "the cause"))
    assert "the cause" in mail.text
    assert mail.text.count("frame") < 40


def test_private_values_are_masked_in_mail_callbacks_and_problems(inbox, event, template):
    secret, seen = "s3<ret&", []

    def leak(context):
        seen.append(context.exception)
        raise ValueError(secret)

    context = event(exception=f"bad {secret}", parameters={"url": f"{'x' * 10}{secret}{'x' * 60}"})
    custom = Email("ops@example.com", html_template=template(f"{secret} {{{{ exception }}}}"))
    problems = deliver(
        [(OPS, context), (custom, context), (Callback(leak), context)],
        lambda text: text.replace(secret, "***"),
    )
    assert len(inbox.mails) == 2
    for text in (*problems, *seen, *(m["Subject"] + m.text + m.html for m in inbox.mails)):
        assert "***" in text
        assert "s3<" not in html.unescape(text)


@pytest.mark.parametrize("distinct_errors", [False, True])
def test_500_events_make_one_digest_that_names_them_all(received, event, distinct_errors):
    events = [
        event(
            event="retry" if n < 20 else "failure",
            task_id=f"LoadOrders_2026_03_14_eu_west_{n:010}",
            exception=f"OSError: shard {'x' * n if distinct_errors else n} is gone",
            log_url=f"http://ui/{'x' * 150}",
        )
        for n in range(500)
    ]
    mail = received(OPS, *events)
    assert mail["Subject"] == "480 tasks failed, 20 will retry: Daily_99914b932b"
    assert every(e.task_id in mail.text and e.task_id in mail.html for e in events)
    assert mail.text.count("Traceback") == (5 if distinct_errors else 2)
    assert len(mail.html) < 100_000


def test_a_digest_leads_with_the_workflow_and_shows_its_counts(received, event):
    closing = event(scope="workflow", family="Daily", parameters={}, counts={"done": 2})
    mail = received(OPS, event(event="task-failure"), closing)
    assert mail["Subject"] == "Workflow failed: Daily (and 1 more)"
    assert "2 done" in mail.text


def test_only_equal_emails_share_a_mail(inbox, event):
    other = Email("ops@example.com", sender="Team Ü <team@example.com>")
    items = [(OPS, event()), (other, event()), (Email(["ops@example.com"]), event())]
    assert deliver(items, str) == []
    assert [(mail["From"], mail["Subject"]) for mail in inbox.mails] == [
        ("luigi@example.com", "Task failed: Load(region=eu)"),
        ("Team Ü <team@example.com>", "Task failed: Load(region=eu)"),
    ]


def test_templates_replace_subject_html_and_text(received, event, template):
    template("<style>p {}</style><p>Hi</p>{% block body %}{% endblock %}", "base.j2")
    email = Email(
        "ops@example.com",
        subject_template=str(template("{{ family }} &\n{{ parameters.region }}\n", "subject")),
        html_template=template(
            '{% extends "base.j2" %}{% block body %}'
            '<p>{{ exception }}, see <a href="http://wiki/">the runbook</a></p>{% endblock %}'
        ),
    )
    mail = received(email, event(exception="a <b>", parameters={"region": "<eu>"}))
    assert mail["Subject"] == "Load & <eu>"
    assert "<p>a &lt;b&gt;, see" in mail.html
    assert mail.text.splitlines() == ["Hi", "", "a <b>, see the runbook <http://wiki/>"]


def test_site_templates_apply_unless_the_email_has_its_own(received, event, template, configure):
    configure(
        swfscheduler={
            "mail-subject-template": template("site subject", "subject"),
            "mail-html-template": template("site body", "body"),
        }
    )
    mail = received(Email("ops@example.com", html_template=template("own body")), event())
    assert (mail["Subject"], mail.html.strip()) == ("site subject", "own body")


def test_a_digest_repeats_a_template_and_lists_the_rest(received, event, template):
    path = template("Oh no, {{ task_id }}!")
    email = Email("ops@example.com", subject_template=path, html_template=path)
    mail = received(email, *(event(task_id=f"T{n}") for n in range(25)))
    assert mail["Subject"] == "Oh no, T0! (and 24 more)"
    assert mail.text.count("Oh no") == 20
    assert "T24 failed" in mail.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "there is no file mail.j2"),
        ("\n{{ task }}", "line 2: UndefinedError: 'task' is undefined"),
        ("{% if %}", "line 1: TemplateSyntaxError"),
        ("{{ 1 / 0 }}", "ZeroDivisionError"),
        (" ", "renders as nothing"),
    ],
)
def test_a_broken_template_is_reported_and_the_mail_still_goes(
    inbox, event, template, tmp_path, text, cause
):
    path = template(text) if text else tmp_path / "mail.j2"
    (problem,) = deliver([(Email("ops@example.com", html_template=path), event())], str)
    assert str(path) in problem
    assert cause in problem
    assert "OSError: disk full" in inbox.mails[0].html
