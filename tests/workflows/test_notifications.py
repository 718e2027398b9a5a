"""Mail and callbacks, from real workers to a real SMTP server."""

import email
import email.policy
import re
import socket
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from harness import eventually

HEADER = """
    from luigi_swf.notify import Callback, Email
    def record(context):
        note("events", f"{context.event} {context.family} {context.attempt}/{context.max_attempts}")
    EVERY_TASK_EVENT = ("failure", "retry", "success")
    EVERY_WORKFLOW_EVENT = ("success", "failure", "cancel", "task-failure", "task-retry")
    class Watched(Step):
        swf_wf_notifications = [
            Email("team@example.com", on=EVERY_WORKFLOW_EVENT),
            Callback(record, on=EVERY_WORKFLOW_EVENT),
        ]
"""


@pytest.fixture
def inbox(project):
    mails = []

    async def handle(server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        text = message.get_body(("plain",)).get_content()
        mails.append(SimpleNamespace(to=envelope.rcpt_tos, subject=message["Subject"], text=text))
        return "250 OK"

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = Controller(SimpleNamespace(handle_DATA=handle), "127.0.0.1", port)
    server.start()
    project.write("luigi.cfg", f"[smtp]\nhost=127.0.0.1\nport={port}\n")
    yield mails
    server.stop()


def configure(project, text):
    project.write("luigi.cfg", project.read("luigi.cfg") + text)


def test_retry_and_success(project, inbox):
    project.pipeline(
        HEADER
        + """
    class Root(Watched):
        swf_retries = 1
        swf_notifications = [Email("owner@example.com", on=EVERY_TASK_EVENT)]
        def work(self):
            if count("Root") == 1:
                raise OSError("flaky")
    """
    )
    assert project.run_local("Root").returncode == 0
    assert sorted(project.lines("events")) == ["success Root 2/2", "task-retry Root 1/2"]
    assert (
        sorted(mail.to[0] for mail in inbox) == ["owner@example.com"] * 2 + ["team@example.com"] * 2
    )
    assert sum("OSError: flaky" in mail.text for mail in inbox) == 2


def test_failure_with_luigis_own_mail_and_no_private_value(project, inbox):
    configure(project, "[email]\nreceiver=ops@example.com\n[swfscheduler]\nui-url=http://ui.test\n")
    project.pipeline(
        HEADER
        + """
    class Root(Watched):
        token = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE)
        owner_email = "ada@example.com"
        swf_notifications = [Email("owner@example.com")]
        def work(self): raise OSError(f"bad {self.token}")
    """
    )
    assert project.run_local("Root", "--token", "hush-hush").returncode == 1
    assert sorted(project.lines("events")) == ["failure Root 1/1", "task-failure Root 1/1"]
    by_first = {mail.to[0]: mail for mail in inbox}
    assert len(inbox) == 4 and not any("hush" in mail.text + mail.subject for mail in inbox)
    assert by_first["ops@example.com"].to == ["ops@example.com", "ada@example.com"]
    assert by_first["ops@example.com"].subject.startswith("Luigi: Root() FAILED. Host: ")
    text = by_first["owner@example.com"].text
    assert "luigi-swf retry --local Root__99914b932b Root__99914b932b" in text
    assert "--start-again" in text, "the workflow closes with this mail"
    assert "OSError: bad ***" in text and "http://ui.test/#workflow=Root__99914b932b" in text


def test_a_lost_worker_and_a_cancel(project, inbox):
    configure(project, "[swfscheduler]\nworker-lost-timeout=3\n")
    project.pipeline(HEADER + "\n    class Root(Watched):\n        def work(self): time.sleep(600)")
    project.server()
    decider, worker = project.decider(), project.worker()
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    for process in (decider, worker):
        process.kill()
    project.decider()
    project.worker(slots=2)
    eventually(lambda: inbox and len(project.lines("Root")) == 2)
    execution.request_cancel()
    assert execution.wait(60).status == "cancelled"
    assert project.lines("events") == ["task-retry Root 1/2", "cancel Root 2/2"]
    assert len(inbox) == 2 and "was lost" in inbox[0].text


def test_many_failures_make_a_few_digests(project, inbox):
    project.pipeline(
        """
        from luigi_swf.notify import Email
        class Part(Step):
            n = luigi.IntParameter()
            swf_notifications = [Email("team@example.com")]
            def work(self): raise OSError(os.urandom(2000).hex())
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(200)]
        """
    )
    assert project.run_local("Root", "--workers", "2").returncode == 1
    assert 2 <= len(inbox) <= 4
    assert len(set(re.findall(r"Part_\d+_\w+", str([mail.text for mail in inbox])))) == 200


def test_broken_notifications_are_reported_and_change_nothing(project):
    project.write("luigi.cfg", "[smtp]\nhost=127.0.0.1\nport=9\n[swfscheduler]\nmail-retry-sec=1\n")
    project.pipeline(
        """
        from luigi_swf.notify import Callback, Email
        class Root(Step):
            swf_notifications = [Callback(lambda _: 1 / 0, "success"), Email("a@b.test", "success")]
        """
    )
    done = project.run_local("Root")
    assert done.returncode == 0
    assert "ZeroDivisionError" in done.stdout and "refused" in done.stdout


def test_status_and_logs_work_while_a_notification_is_sent(project):
    project.pipeline(
        """
        from luigi_swf.notify import Callback
        class Root(Step):
            swf_notifications = [Callback(lambda _: (note("called"), wait_for("go")))]
            def work(self): raise OSError("no disk")
        """
    )
    project.spawn("run", "--local", "--module", "flow", "Root")
    eventually(lambda: project.lines("called"))
    for command in (["status"], ["logs", "Root"]):
        done = project.cli(command[0], "--local", "Root", *command[1:])
        assert done.returncode == 0 and "OSError: no disk" in done.stdout
