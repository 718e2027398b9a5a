"""What a release stored must open in every later one. Never regenerate the fixtures."""

import json
import shutil
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import DOMAIN, events, eventually

from luigi_swf._client.execution import Execution
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.transport import building
from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import NEWEST_FORMAT, stored_fields
from luigi_swf._protocol.groups import GroupProgress
from luigi_swf._protocol.job import Job, Notice
from luigi_swf._protocol.launch import Continued, Launch, RunContext, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.names import lock_key
from luigi_swf._protocol.plan import MUTEX, Entry, Options
from luigi_swf._protocol.rerun import Rerun
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.schedule import Definition, Firing, Schedule
from luigi_swf._state.execution.fold import replay
from luigi_swf._state.execution.parts.outbox import Channel
from luigi_swf._swf.events import Event
from luigi_swf.errors import FormatError
from luigi_swf.local.engine import Engine
from luigi_swf.local.server import Server
from luigi_swf.local.store import Store

MESSAGES = (Launch, RunContext, Settings, Limits, Continued, Entry, Options, Notice, Report)
MESSAGES += (Failure, Channel, GroupProgress, Definition, Firing, Schedule)
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def folder():
    return FIXTURES / "format-1"


def runs(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "ending", "counts"),
    [
        ("finished", "completed", {"done": 23, "complete": 1}),
        ("half", None, {"done": 20, "backoff": 1, "waiting": 3}),
    ],
)
def test_histories_fold(folder, name, ending, counts):
    states = [
        replay(run, map(Event.from_swf, events)) for run, events in runs(folder, name).items()
    ]
    assert (states[0].run.ending, states[-1].run.ending) == ("continued", ending)
    assert (states[-1].counts(), states[-1].wf_run_id) == (counts, states[0].run.id)


@pytest.mark.parametrize(
    ("name", "ending", "root", "gate"),
    [
        ("completed", "completed", "done", "done"),
        ("cancelled", "cancelled", "waiting", "cancelled"),
        ("running", None, "waiting", "running"),
        ("cancelling", None, "waiting", "running"),
    ],
)
def test_troubled_histories_fold(folder, name, ending, root, gate):
    ((run_id, history),) = runs(folder, f"troubled-{name}").items()
    journal = []
    workflow = replay(run_id, map(Event.from_swf, history), journal)
    results = {}
    for attempt in journal:
        results.setdefault(attempt.nodes[0].options.family, []).append(attempt.result)
    states = {node.options.family: node.state for node in workflow.graph.nodes}
    assert (workflow.run.ending, states.pop("Root"), states.pop("Gate")) == (ending, root, gate)
    assert {family: (state, *results[family]) for family, state in states.items()} == {
        "Tolerant": ("done", "succeeded"),
        "Dead": ("failed", "failed"),
        "TimesOut": ("done", "timed-out", "succeeded"),
        "LosesWorker": ("done", "lost", "succeeded"),
        "Refused": ("done", "succeeded"),
        "Retried": ("done", "failed", "succeeded"),
        "Marked": ("marked", "failed"),
    }
    assert workflow.notes.latest == ["Ignored the signal 'retry': 'Nobody' matches no tasks"]
    assert workflow.course.cancel_requested == name.startswith("cancel")
    assert not workflow.outbox


@contextmanager
def served(project, database, resume_at):
    """Serve a stored database, on a clock that goes on from then however old it has become."""
    (project.path / "data").mkdir()
    shutil.copy(database, project.path / "data/swf.sqlite3")
    behind = time.time() - resume_at
    with Store(project.path / "data") as store:
        server = Server(Engine(store, clock=lambda: time.time() - behind), "testing")
        serving = threading.Thread(target=server.serve)
        serving.start()
        try:
            project.connect(f"http://127.0.0.1:{server.port}")
            project.decider()
            project.worker()
            yield
        finally:
            server.stop()
            serving.join()


def stored_at(folder, name):
    return list(runs(folder, name).values())[-1][-1]["eventTimestamp"]


def execution_of(project, folder, name):
    first_run, history = next(iter(runs(folder, name).items()))
    root_id = replay(first_run, map(Event.from_swf, history)).graph.root.id
    return Execution(project.swf, DOMAIN, root_id, first_run)


def story_of(project, execution):
    done = project.cli("events", "--domain", DOMAIN, "--json", execution.workflowId)
    return [each["kind"] for each in json.loads(done.stdout)]


def test_the_database_opens_and_its_open_workflow_finishes(folder, project):
    shutil.copy(folder / "stored.py", project.path)
    for name in ("half.in", *(f"Part-half{n}.out" for n in range(20))):
        project.write(name, "as it was")
    with served(project, folder / "swf.sqlite3", stored_at(folder, "half") + 3600):
        for name in ("finished", "half"):
            execution = execution_of(project, folder, name)
            assert execution.wait(60).succeeded
    assert project.read("Wired-half.out") == execution.runId
    assert project.read("Part-half19.out") == "as it was"


def test_troubled_workflows_finish(folder, project):
    shutil.copy(folder / "troubled.py", project.path)
    project.write("running.in", "")
    with served(project, folder / "troubled.sqlite3", stored_at(folder, "troubled-cancelling")):
        running, cancelling = (
            execution_of(project, folder, f"troubled-{name}") for name in ("running", "cancelling")
        )
        assert running.wait(60).counts == {"done": 7, "marked": 1, "failed": 1}
        assert cancelling.wait(60).status == "cancelled"
        told = story_of(project, cancelling)
        assert (told[0], told[-1]) == ("launch", "end")
        assert {"failure", "lost-worker", "retry", "mark-done", "note", "cancel"} <= set(told)
        texts = [each["input"] for each in events(running, "ActivityTaskScheduled")]
    assert {payload.decode_with_format(text)[1] for text in texts} == {1, NEWEST_FORMAT}
    assert {"success Root running", "cancel Root cancelling"} <= set(project.lines("told"))


def test_format_1_names_a_mutex_as_later_plans_do(folder):
    run, history = next(iter(runs(folder, "half").items()))
    nodes = replay(run, map(Event.from_swf, history)).graph.nodes
    (holds,) = {node.options.holds for node in nodes if node.options.family == "Part"}
    assert holds == ((MUTEX + lock_key("'one at a time'"), 1),)


@pytest.mark.parametrize(
    ("name", "endings", "counts"),
    [
        ("finished", ["continued", "completed"], {"done": 67}),
        ("grouped", ["continued", None], {"done": 53, "running": 1, "queued": 11, "waiting": 2}),
        ("holder", [None], {"running": 1, "waiting": 4}),
        ("waiter", [None], {"ready": 1, "waiting": 1}),
        ("queued", [None], {"planning": 1}),
    ],
)
def test_histories_of_format_2_fold(name, endings, counts):
    stored = runs(FIXTURES / "format-2", name).items()
    states = [replay(run, map(Event.from_swf, history)) for run, history in stored]
    assert ([each.run.ending for each in states], states[-1].counts()) == (endings, counts)


def test_the_executions_broker_and_schedule_of_format_2_go_on(project):
    """Its workers were killed in the middle of a group, and of a task that two workflows share."""
    folder = FIXTURES / "format-2"
    shutil.copy(folder / "stored.py", project.path)
    outputs = json.loads((folder / "outputs.json").read_text())
    for name, text in {**outputs, "go": ""}.items():
        project.write(name, text)

    def shown(*words):
        return json.loads(project.cli(*words, "--domain", DOMAIN, "--json").stdout)

    with served(project, folder / "swf.sqlite3", stored_at(folder, "queued")):
        for name in ("finished", "grouped", "holder", "waiter", "queued"):
            assert execution_of(project, folder, name).wait(90).succeeded
        told = story_of(project, execution_of(project, folder, "grouped"))
        assert (told[0], told[-1]) == ("launch", "end") and "lost-worker" in told
        assert [(each["name"], each["limit"]) for each in shown("resources")] == [("db", 3)]
        project.cli("schedule", "trigger", "nightly", "--domain", DOMAIN)
        eventually(
            lambda: (
                [each["result"] for each in shown("schedule", "show", "nightly")["outcomes"]]
                == ["completed"] * 2
            )
        )
    ran = project.lines("runs")
    assert len(ran) == len(set(ran)) and "Shared-feed.out" in ran
    assert outputs.keys() & ran == {"Part-grouped30.out"}
    for table in ("default", "users", "orders"):
        assert project.read(f"Load-{table}.out") == table


@pytest.mark.parametrize("format", [1, 2])
def test_the_fields_of_a_released_format_are_read_with_their_defaults(format):
    released = json.loads((FIXTURES / f"format-{format}/fields.json").read_text())
    del released["Job"]  # A worker hands an old job back unread.
    released["Settings"].pop("has_module_state", None)  # `older.py` drops it.
    released["Channel"].pop("busy")  # The outbox drops it.
    released["RunContext"].pop("stale", None)  # It becomes `rerun`.
    for name, fields in released.items():
        today = stored_fields(next(cls for cls in MESSAGES if cls.__name__ == name))
        found = {key: "" if isinstance(today[key], MESSAGES) else today[key] for key in fields}
        assert json.loads(json.dumps(found, default=lambda _: "required")) == fields


def test_a_rerun_of_format_2_keeps_its_stale_tasks():
    ref = {"class": "flow:Load"}
    paths = {"Load_1": {"ref": ref, "parents": ["Top_1"]}, "Top_1": {"ref": {}, "parents": []}}
    stale = {"again": ["Load_1"], "paths": paths, "force": True}
    context = payload.decode(json.dumps({"v": 2, "context": {"stale": stale}}))["context"]
    rerun = Rerun(**context["rerun"])
    assert (rerun.families, rerun.checked) == ({"Load_1": "Load"}, ["Load_1"])
    assert (rerun.passed, rerun.hidden) == (["Top_1"], {"Top_1": {"Load_1": ref}})


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("stored", [dict, json.dumps])
def test_the_root_of_several_tasks_is_found_by_its_released_path(format, stored):
    root = Build(tasks="none", refs="{}")
    ref = {"class": "luigi_swf._pipeline.stand_in:Build", "values": root.param_kwargs}
    row = {"id": root.task_id, "options": 0, "ref": stored(ref)}
    plan = {"options": [{"family": "Build"}], "tasks": [row]}
    read = Launch.decode(json.dumps({"v": format, "root": plan})).root
    assert building.by_value(read.id, json.loads(payload.as_text(read.ref)), {}) == root


@pytest.mark.parametrize("message", [Report, Job, Launch])
def test_an_unknown_field_is_named(message):
    with pytest.raises(FormatError, match="unknown field 'colour'"):
        message.decode(payload.encode({"colour": "red", "kind": "run"}))


def test_a_worker_hands_a_job_of_a_newer_format_back(project):
    project.pipeline("class Root(Step): pass")
    project.server()
    worker = project.worker()
    execution = project.launch("Root")
    where = {"domain": DOMAIN, "taskList": {"name": "luigi"}}
    project.swf.register_activity_type(domain=DOMAIN, name="Next", version="1")
    timeouts = ("scheduleToStart", "scheduleToClose", "startToClose", "heartbeat")
    attributes = {
        "activityType": {"name": "Next", "version": "1"},
        "activityId": "next",
        "taskList": {"name": "default"},
        "input": json.dumps({"v": NEWEST_FORMAT + 1}),
        **{f"{name}Timeout": "NONE" for name in timeouts},
    }
    project.swf.respond_decision_task_completed(
        taskToken=project.swf.poll_for_decision_task(**where)["taskToken"],
        decisions=[
            {
                "decisionType": "ScheduleActivityTask",
                "scheduleActivityTaskDecisionAttributes": attributes,
            }
        ],
    )
    (answer,) = eventually(lambda: events(execution, "ActivityTaskCanceled"))
    assert f"written in format {NEWEST_FORMAT + 1}" in Report.decode(answer["details"]).handed_back
    eventually(lambda: "Left next to another worker" in worker.output())
