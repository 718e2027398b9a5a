"""Quick tasks of a large family share activities, and each is still a task of its own."""

import json
import os
import threading
from pathlib import Path

import luigi
import pytest
from harness import events, eventually, every
from proxy import Drop, Proxy, Refuse

from luigi_swf import cw
from luigi_swf._pipeline.run import survey
from luigi_swf._pipeline.settings import options
from luigi_swf._pipeline.storage import overwriting
from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.results import Report
from luigi_swf.errors import PipelineError
from luigi_swf.worker.host.channel import MOST_AHEAD

FAMILY = """
class Root(luigi.WrapperTask):
    def requires(self): return [Part(n) for n in range(240)]
"""


def repeated(project):
    return {n: count for n in range(240) if (count := len(project.lines(f"Part-{n}"))) != 1}


def finished_group(execution):
    """Return the tasks of an activity that has run at least two."""
    ended = events(execution, "ActivityTaskCompleted")
    key = next(
        e["scheduledEventId"] for e in ended if Report.decode(e["result"]).group.get("finished")
    )
    return Job.decode(
        execution.history()[key - 1]["activityTaskScheduledEventAttributes"]["input"]
    ).tasks


def test_each_task_keeps_its_process_outcome_retries_and_log(project):
    project.pipeline(
        """
        class Extra(Step): pass
        class Part(Step):
            n = luigi.IntParameter()
            swf_retries = 1
            def run(self):
                note(self.name)
                note("pids", os.getpid())
                print("printed by", self.n)
                if self.n == 110: assert count(self.name) > 1
                if self.n == 130: os.kill(os.getpid(), signal.SIGKILL)
                if self.n == 150: yield Extra()
                if self.n == 170: wait_for("release")
                self.save()
        """
    )
    project.write("flow.py", project.read("flow.py") + FAMILY)
    project.cluster()
    execution = project.launch("Root")

    def status():
        done = project.cli("status", "--domain", "test", "--json", execution.workflowId)
        return json.loads(done.stdout)

    # The hanging task keeps one of the two slots, and nothing else.
    stuck = {"done": 239, "failed": 1, "running": 1, "blocked": 1}
    eventually(lambda: project.has("Part-239.out") and status()["counts"] == stuck)
    project.write("release", "")
    assert execution.wait(60).counts == {"done": 240, "failed": 1, "blocked": 1}
    assert repeated(project) == {110: 2, 130: 2, 150: 2}
    assert len(set(project.lines("pids"))) == 243
    assert len(events(execution, "ActivityTaskScheduled")) < 160
    tasks = {each["params"].get("n"): each for each in status()["tasks"]}
    results = {n: [attempt["result"] for attempt in each["history"]] for n, each in tasks.items()}
    assert (results["110"], results["130"]) == (["failed", "succeeded"], ["failed", "failed"])
    assert results["150"] == ["suspended", "succeeded"]
    shared = finished_group(execution)
    first, second = (next(t for t in tasks.values() if t["id"] == each) for each in shared[:2])
    assert first["started_at"] < first["ended_at"] <= second["started_at"] <= second["ended_at"]
    log = project.cli("logs", "--domain", "test", execution.workflowId, second["id"]).stdout
    assert [line for line in log.splitlines() if "printed" in line] == [
        f"printed by {second['params']['n']}"
    ]


LOSES_ITS_WORKER = """
KIND = os.environ["KIND"]
class Own(luigi.Target):
    def __init__(self, path): self.path = path
    def exists(self): return os.path.exists(self.path)
class Part(Step):
    n = luigi.IntParameter()
    swf_rerun_on_loss = True if KIND == "own" else None
    def requires(self): return [Part(self.n - 1)] if KIND == "chain" and self.n else []
    def output(self):
        own = (Own if KIND == "own" else luigi.LocalTarget)(f"{self.name}.out")
        folder = [luigi.LocalTarget(self.name)] * (KIND == "folder" and self.n > 100)
        return [luigi.LocalTarget("all.log")] * (KIND == "shared") + folder + [own]
    def die(self, when):
        if (self.n, count(self.name), when) == (120, 1, os.environ["WHEN"]):
            if KIND in ("own", "shared"):  # It must not vouch for this one.
                pathlib.Path("Part-121.out").write_text("whole")
            os.kill(int(open("worker").read()), signal.SIGKILL)
            wait_for("never")
    def run(self):
        note(self.name)
        pathlib.Path("all.log").write_text(self.name)
        print("printed by", self.n)
        self.die("before")
        if KIND == "folder": os.mkdir(self.name)
        with open(self.output()[-1].path, "w") as out:
            self.die("writing")
            out.write("whole")
"""


@pytest.mark.parametrize(
    ("kind", "when", "again"),
    [
        ("local", "writing", {120}),
        ("chain", "writing", {120}),
        ("local", "before", {119, 120}),  # 119 has the last output, and may have been writing it.
        ("folder", "before", {120}),
        ("own", "before", {120}),
        ("own", "writing", {120}),
        ("shared", "writing", {120}),
    ],
)
def test_a_lost_worker_repeats_only_what_it_may_have_been_running(project, kind, when, again):
    project.pipeline(LOSES_ITS_WORKER + FAMILY)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    project.env.update(KIND=kind, WHEN=when)
    (worker,) = project.cluster(slots=1)
    project.write("worker", str(worker.pid))
    execution = project.launch("Root")
    worker.wait(60)
    project.worker()
    assert execution.wait(90).counts == {"done": 241}
    assert {120} <= repeated(project).keys() <= again and set(repeated(project).values()) == {2}
    assert "printed by 118" in project.cli("logs", "--domain", "test", "Root", "Part(n=118)").stdout
    assert {project.read(f"Part-{n}.out") for n in range(240)} == {"whole"}
    assert every(not os.listxattr(path) for path in project.path.glob("*.out"))


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_group_does_not_go_on_while_an_earlier_heartbeat_may_still_arrive(project, is_dropped):
    """SWF keeps the details that came last, and those would say that only the first task began."""
    held, finished, is_over = [], {}, threading.Event()

    def before(operation, request):
        if operation == "RespondActivityTaskCompleted":
            finished[request["taskToken"]] = Report.decode(request["result"]).group.get("finished")
        details = payload.decode(request["details"]) if operation.endswith("Heartbeat") else {}
        if details.get("group") == {"finished": 0} and not held:
            held.append(request["taskToken"])
            project.write("held", "")
            if is_dropped:
                raise Drop
            is_over.wait()

    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
            def complete(self): return self.output().exists()
            def work(self):
                if "group" in open("activity").read(): wait_for("held")
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(120)]
        """
    )

    def after(operation, _, reply):
        if "activityType" in reply and "taskToken" in reply:
            project.write("activity", reply["activityType"]["name"])

    project.closers.append(is_over.set)
    project.server()
    project.decider()
    project.worker(**Proxy(project, before, after).env)
    assert project.launch("Root").wait(60).counts == {"done": 121}
    assert finished[held[0]] == 0 and any(finished.values())


@pytest.mark.parametrize("is_throttled", [False, True])
def test_tasks_whose_outputs_are_no_record_are_reported_one_by_one(project, is_throttled):
    told, ran, has_refused = set(), set(), threading.Event()

    def before(operation, request):
        if operation.endswith("Heartbeat") and (
            group := payload.decode(request["details"]).get("group")
        ):
            if is_throttled and group["finished"] == 3 and not has_refused.is_set():
                has_refused.set()
                raise Refuse("ThrottlingException", "Rate exceeded")
            told.add((request["taskToken"], group["finished"]))
        if operation == "RespondActivityTaskCompleted":
            count = Report.decode(request["result"]).group.get("finished", 0)
            ran.update((request["taskToken"], n + 1) for n in range(count))

    project.pipeline(
        """
        class Part(luigi.Task):
            n = luigi.IntParameter()
            def complete(self): return os.path.exists("Part-0.log")
            def run(self): note(f"Part-{self.n}")
        """
    )
    project.write("flow.py", project.read("flow.py") + FAMILY)
    project.server()
    project.decider()
    project.worker(**Proxy(project, before).env)
    assert project.launch("Root").wait(90).counts == {"done": 241} and not repeated(project)
    assert ran and ran <= told and has_refused.is_set() == is_throttled


class File(luigi.Task):
    path = luigi.Parameter()

    def output(self):
        return luigi.LocalTarget(self.path)


@pytest.mark.parametrize(
    ("made", "finished"),
    [("----", 0), ("x---", 0), ("xxx-", 2), ("xxxx", 3), ("xx-x", 1), ("--x-", 0)],
)
def test_how_far_the_outputs_show_that_a_group_had_got(tmp_path, made, finished):
    tasks = [File(str(tmp_path / str(n))) for n in range(4)]
    for task, sign in zip(tasks, made, strict=True):
        if sign == "x":
            Path(task.path).touch()
    assert survey.count_finished(tasks) == finished


def test_no_fork_is_made_ahead_once_the_code_has_changed(project):
    project.write("late.py", "VERSION = 'old'")
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
            def work(self):
                import late
                note("versions", late.VERSION)
                if count("versions") == 40:
                    with open("late.py", "w") as file: file.write("VERSION = 'newer'")
        """
    )
    project.write("flow.py", project.read("flow.py") + FAMILY)
    project.server()
    project.decider()
    worker = project.worker(slots=1)
    project.launch("Root")
    eventually(lambda: "another version of the module late" in worker.output())
    assert project.lines("versions").count("newer") <= MOST_AHEAD + 2  # those made before


@pytest.mark.parametrize(
    ("names", "is_record"),
    [("rows", True), ("rows empty", False), ("_SUCCESS", False), (".", False), ("gone", False)],
)
def test_only_files_with_content_are_a_record(tmp_path, names, is_record):
    for name, text in {"rows": "x", "empty": "", "_SUCCESS": "{}"}.items():
        (tmp_path / name).write_text(text)
    targets = [luigi.LocalTarget(tmp_path / name) for name in names.split()]
    assert overwriting.are_a_record(targets) == is_record


def test_outputs_that_tasks_share_show_nothing(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/b").touch()
    (tmp_path / "c").touch()
    own, inner, again = (File(f"{tmp_path}/{name}") for name in ("c", "a/b", "./c"))
    assert survey.count_finished([own, inner]) == 1
    assert survey.count_finished([own, inner, File(f"{tmp_path}/a/")]) == 0
    assert survey.count_finished([own, inner, again]) == 0


class Plain(luigi.Task):
    def output(self):
        return luigi.LocalTarget("out")

    def run(self):
        pass


def may_group(**attributes):
    return options.of_task(type("Variant", (Plain,), attributes)(), "default", False).may_group


@pytest.mark.parametrize(
    "attributes",
    [
        {"swf_group": False},
        {"swf_rerun_on_loss": False},
        {"swf_cw_alarms": [cw.TaskFailedAlarm(["arn:aws:sns:us-east-1:123456789012:ops"])]},
        {"swf_cw_alarms": property(lambda self: 1 / 0)},
        {"swf_start_to_close_timeout": 60},
        {"swf_schedule_to_start_timeout": 60},
        {"swf_heartbeat_timeout": 60},
        {"worker_timeout": 60},
        {"swf_running_mutex": "m"},
        {"resources": {"db": 1}},
    ],
    ids=lambda attributes: next(iter(attributes)),
)
def test_what_keeps_a_task_out_of_groups(attributes):
    assert may_group(swf_cw_alarms=[]) and not may_group(**attributes)


def test_swf_group_must_be_a_boolean():
    with pytest.raises(PipelineError, match="swf_group must be True or False, not 'no'"):
        may_group(swf_group="no")
