"""Who did what: reasons, `events`, and the changes to schedules and limits."""

import json
import socket
import sys
from functools import partial

import pytest
from harness import DOMAIN, events, eventually
from swfsim import service
from swfsim.calendar import Calendar
from swfsim.pipeline import task
from swfsim.world import World

from luigi_swf._cli import main
from luigi_swf._client.backend import Backend
from luigi_swf._client.control import pausing, schedules, steering, stopping
from luigi_swf._client.reading import story
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import authors, payload
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits

ANN = {"user": "ann", "machine": "desk", "reason": "disk full"}
HOSTILE = "<b>é</b>\x1b[31m\n2027-01-01 Completed (bob@desk)"
PIPELINE = """
    class Load(Step):
        n = luigi.IntParameter()
        def work(self): assert os.path.exists("fixed"), "no disk"
    class Root(Step):
        reason = luigi.Parameter("none", significant=False)
        token = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE)
        swf_wf_retry_window = 600
        def requires(self): return [Load(1), Load(2)]
        def work(self): return self.reason
"""


def record_of(world):
    backend = Backend(world.swf, service.DOMAIN, None)
    return Record.read(backend, world.workflow_id, world.execution.runId)


def told(world):
    return story.of(record_of(world), list)


def brief(entries):
    return [(each["kind"], each["user"], each["reason"]) for each in entries]


def test_the_story_spans_runs_and_names_only_those_who_gave_a_name():
    parts = [task(f"p{n}") for n in range(40)]
    tasks = [task("bad", script=["fail", "fail"]), task("lost", script=["lose"]), *parts]
    world = World(
        [task("root", *(each.id for each in tasks)), *tasks],
        settings=Settings(retry_window=9_000),
        limits=Limits(history_events=200),
        launch={"by": ANN},
    ).run(1_000)
    backend = record_of(world).backend
    world.signal("retry", "bad\nnobody")
    world.run(100)
    pausing.of_domain(backend, True, ANN)
    world.run(100)
    pausing.of_domain(backend, False, {})
    world.run(100).signal("pause", '{"v":3,"by":{"user":["x"],"reason":7}}')
    world.run(100)
    pausing.of_domain(backend, True, ANN)
    stopping.cancel(record_of(world.run(100)).execution, ANN)

    entries = told(world.run())

    nobody, ann = (None, None), ("ann", "disk full")
    assert len(world.runs) > 1
    assert brief(entries) == [
        ("launch", *ann),
        *[(kind, *nobody) for kind in ("failure", "lost-worker", "retry", "note", "failure")],
        ("pause", *ann),
        ("resume", *nobody),
        ("pause", *nobody),
        ("pause", *ann),
        ("cancel", *ann),
        ("end", *nobody),
    ]
    assert (
        "'nobody' matches no tasks" in entries[4]["text"] and len(world.state().notes.latest) == 1
    )


def test_a_name_whose_cancel_never_came_is_not_lent_to_a_later_one():
    world = World([task("root", seconds=1_000)]).run(10)
    world.signal("luigi-swf.canceller", authors.line(ANN))
    world.run(200).cancel()
    assert brief(told(world.run()))[1:] == [("cancel", None, None), ("end", None, None)]


def test_many_failures_are_counted_and_hide_no_intervention():
    tasks = [task(f"t{n}", script=["fail", "fail"]) for n in range(150)]
    root = task("root", *(each.id for each in tasks))
    world = World([root, *tasks], settings=Settings(retry_window=9_000), workers=50).run(1_000)
    steering.retry(record_of(world), [], ANN)

    entries = told(world.run())

    assert [each["kind"] for each in entries] == [
        *("launch", *["failure"] * 22, "retry", *["failure"] * 22, "end")
    ]
    assert entries[21]["text"] == entries[44]["text"] == "129 more attempts failed: 129 of Job"
    assert entries[23]["text"].endswith(" and 147 more") and entries[23]["user"] == "ann"


def test_a_schedule_keeps_its_triggers_authors_through_rollovers():
    world = Calendar("2027-01-01T00:30+00:00", "0 0 1 6 *")
    world.outage("deciders", 100)
    for n in range(50):
        noise = "".join(map(chr, world.rng.sample(range(0x4E00, 0x9FFF), 256)))
        schedules.trigger(world.backend, "s", {**ANN, "user": f"u{n}", "reason": noise})
    world.run(10_000)

    started = [e.attributes for run in world.runs for e in run if e.type.endswith("Initiated")]
    users = dict.fromkeys(payload.decode(each["input"])["by"]["user"] for each in started)
    assert len(world.runs) > 1 and list(users) == [f"u{n}" for n in range(50)]


@pytest.mark.parametrize(
    ("words", "ours"),
    [
        ("run --reason Plain --module why Asks --reason theirs", "Plain"),
        ("run Asks --reason theirs --module why", None),
        ("run --module why --rerun Plain Asks --reason=theirs", None),
        ("run --module why Plain --reason ours", "ours"),
        ("schedule add Asks --cron x --reason ours --module why Asks --reason theirs", "ours"),
    ],
)
def test_a_tasks_own_reason_reaches_it(project, words, ours):
    project.pipeline("class Plain(Step): pass\nclass Asks(Step): reason = luigi.Parameter()", "why")
    script = "import sys; from luigi_swf._cli.main import parse; a = parse(sys.argv[1:])"
    script += "; print(a.by.get('reason'), 'theirs' in str(a.task_args))"
    shown = project.call(sys.executable, "-c", script, *words.split()).stdout
    assert shown == f"{ours} {'theirs' in words}\n"


@pytest.mark.parametrize(
    "words",
    [
        *("run", "retry W", "mark-done W T", "rerun W T", "pause --all", "resume W", "cancel W"),
        *("terminate W", "resources set db 1", "resources unset db", "schedule add s"),
        *(f"schedule {action} s" for action in ("pause", "resume", "trigger", "remove")),
    ],
)
def test_an_overlong_reason_is_refused_while_parsing(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main.parse([*words.split(), "--reason=" + "x" * 257, *["--module=json"] * (words == "run")])
    assert "a reason may have at most 256 characters" in capsys.readouterr().err


def test_commands_record_who_and_why(project, monkeypatch, capsys):
    project.pipeline(PIPELINE)
    project.write("luigi.cfg", "[Root]\ntoken = hunter22\n")
    project.cluster()
    project.env["LOGNAME"] = "ann"
    for name in ("LOGNAME", *(name for name in project.env if name.startswith("AWS_"))):
        monkeypatch.setenv(name, project.env[name])

    def cli(*words, status=0):
        """In this process, which saves an interpreter for each command."""
        assert main.main([*words, "--domain", DOMAIN]) == status
        return "".join(capsys.readouterr())

    def entries():
        return json.loads(cli("events", "Root", "--json"))

    def wait_for(kind, count=1):
        def read():
            found = entries()
            return [each["kind"] for each in found].count(kind) == count and found

        return eventually(read)

    first = project.launch("--reason", "with hunter22", "Root", "--reason", "its own")
    wait_for("failure", 2)
    cli("pause", "Root", "--reason", HOSTILE)
    cli("mark-done", "Root", "Load(n=1)", "--reason", "by hand")
    cli("retry", "Root", "Load(n=2)")
    cli("cancel", "Root", "--reason", "enough")
    assert brief(each for each in wait_for("end") if each["user"]) == [
        ("launch", "ann", "with ***"),
        ("pause", "ann", HOSTILE),
        ("mark-done", "ann", "by hand"),
        ("retry", "ann", None),
        ("cancel", "ann", "enough"),
    ]
    text = cli("events", "Root")
    assert f"Asked to mark Load(n=1) done (ann@{socket.gethostname()})\n" in text
    assert "Reason: <b>é</b>\\x1b[31m 2027-01-01 Completed (bob@desk)\n" in text
    assert events(first, "WorkflowExecutionStarted") and "hunter22" not in str(first.history())

    project.write("fixed", "")
    cli("mark-done", "Root", "Load(n=2)", "--start-again", "--reason", "skip it")
    launch = eventually(lambda: (found := entries()[0])["reason"] == "skip it" and found)
    assert first.runId in launch["text"] and launch["text"].endswith("marked done")
    assert wait_for("end")[-1]["text"].startswith("Completed without Load")
    assert project.read("Root.out") == "its own"

    cli("resources", "set", "db", "0", "--reason", "repairs")
    eventually(lambda: "Reason: repairs" in cli("resources"))
    cli("resources", "unset", "db", "--reason", "repaired")
    cli("pause", "--all", "--reason", "freeze")
    changes = [("set", "ann", "repairs"), ("unset", "ann", "repaired"), ("pause", "ann", "freeze")]
    eventually(lambda: brief(json.loads(cli("resources", "--changes", "--json"))) == changes)

    add = ("add", "s", "--domain", DOMAIN, "--cron", "0 2 29 2 *", "--reason", "not hunter22")
    assert project.cli("schedule", *add, "--module", "flow", "Root").returncode == 0
    cli("schedule", "trigger", "s", "--reason", "test")
    eventually(lambda: entries()[0]["text"].startswith("Launched by a trigger of the schedule s"))
    wait_for("pause")
    cli("terminate", "Root", "--reason", "wrong day")
    assert brief(wait_for("end")) == [
        ("launch", "ann", "test"),
        ("pause", "ann", "freeze"),
        ("end", "ann", "wrong day"),
    ]
    cli("schedule", "pause", "s", "--reason", "holidays")
    changes = [("pause", "ann", "holidays"), ("trigger", "ann", "test"), ("add", "ann", "not ***")]
    show = partial(cli, "schedule", "show", "s")
    eventually(lambda: brief(json.loads(show("--json"))["changes"]) == changes)
    assert "Reason: holidays" in show() and json.loads(show("--json"))["changes"][-1]["time"] > 0
    cli("schedule", "remove", "s", "--reason", "obsolete")
    eventually(lambda: main.main(["schedule", "show", "s", "--domain", DOMAIN]) == 2)
    assert "Reason: obsolete" in show(status=2)
    kept = project.swf.describe_domain(name=DOMAIN)["configuration"]
    assert kept == {"workflowExecutionRetentionPeriodInDays": "90"}
