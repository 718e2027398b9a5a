"""Quick tasks of a large family share activities, and each is still a task of its own."""

import json
import os
import threading
import time
from pathlib import Path

import luigi
import pytest
from harness import events, eventually
from proxy import Drop, Proxy

from luigi_swf import cw
from luigi_swf._pipeline import finish_marks, options, survey
from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.results import Report
from luigi_swf.errors import PipelineError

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
class Unmarked(luigi.target.FileSystemTarget):
    fs, open = luigi.LocalTarget.fs, None
class Part(Step):
    n = luigi.IntParameter()
    def output(self): return TARGET(f"{self.name}.out")
    def die(self, when):
        if (self.n, count(self.name), when) == (200, 1, os.environ["WHEN"]):
            if when == "helped":
                pathlib.Path("Part-201.out").write_text("whole")
            os.kill(int(open("worker").read()), signal.SIGKILL)
            wait_for("never")
    def run(self):
        note(self.name)
        print("printed by", self.n)
        self.die("before")
        with open(self.output().path, "w") as out:
            self.die("writing")
            self.die("helped")
            out.write("whole")
"""


@pytest.mark.parametrize(
    ("target", "when"),
    [("luigi.LocalTarget", "before"), ("luigi.LocalTarget", "helped"), ("Unmarked", "writing")],
)
def test_a_lost_worker_repeats_only_the_task_that_it_was_running(project, target, when):
    project.pipeline(LOSES_ITS_WORKER.replace("TARGET", target) + FAMILY)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    project.env["WHEN"] = when
    (worker,) = project.cluster(slots=1)
    project.write("worker", str(worker.pid))
    execution = project.launch("Root")
    worker.wait(60)
    if when == "writing":  # Someone makes the next output by hand, a while later.
        project.write("Part-201.out", "whole")
        os.utime(project.path / "Part-201.out", (time.time() + 10,) * 2)
    project.worker()
    assert execution.wait(90).counts == {"done": 241}
    assert repeated(project) == {200: 2}
    assert "printed by 199" in project.cli("logs", "--domain", "test", "Root", "Part(n=199)").stdout
    assert {project.read(f"Part-{n}.out") for n in range(240)} == {"whole"}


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


class File(luigi.Task):
    path = luigi.Parameter()

    def output(self):
        return luigi.LocalTarget(self.path)


@pytest.mark.parametrize(
    ("outputs", "begun"),
    [
        ("- - - -", 0),
        ("file - - -", 1),
        ("marked - - -", 2),
        ("marked marked file -", 3),
        ("marked file file file", 2),
        ("- marked file file", 3),
        ("old old file -", 1),
        ("link link link -", 3),
        ("marked link file file", 3),
        ("hard hard hard -", 3),
    ],
)
def test_how_far_the_outputs_show_that_a_group_had_got(tmp_path, outputs, begun):
    (source := tmp_path / "source").touch()
    tasks = [File(str(tmp_path / str(n))) for n in range(4)]
    for task, kind in zip(tasks, outputs.split(), strict=True):
        if kind == "link":
            os.symlink(source, task.path)
        elif kind == "hard":
            os.link(source, task.path)
        elif kind != "-":
            Path(task.path).touch()
        if kind != "file":
            assert finish_marks.put(
                task, finish_marks.of(task, "earlier" if kind == "old" else "run")
            )
    assert survey.count_begun(tasks, "run") == begun
    assert "user.luigi-swf.finished" not in os.listxattr(source)


def test_each_task_marks_the_one_before_it_also_in_a_new_interpreter(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
        class Root(luigi.WrapperTask):
            swf_wf_fork = False
            def requires(self): return [Part(n) for n in range(24)]
        """
    )
    project.cluster(slots=1)
    execution = project.launch_with("Root", group_from=10)
    assert execution.wait(120).counts == {"done": 25}
    first = int(finished_group(execution)[0].split("_")[1])
    assert "user.luigi-swf.finished" in os.listxattr(project.path / f"Part-{first}.out")


def test_a_family_whose_outputs_refuse_the_mark_is_not_grouped(project):
    project.pipeline(
        """
        def refuse(*_, **__): raise PermissionError(13, "read-only")
        os.setxattr = refuse
        class Part(Step):
            n = luigi.IntParameter()
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(110)]
        """
    )
    done = project.run_local("Root")
    assert done.returncode == 0 and "cannot be marked" in done.stdout
    assert [len(project.lines(f"Part-{n}")) for n in range(110)] == [1] * 110


def test_tasks_that_look_complete_before_they_run_are_not_grouped(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
            def output(self): return luigi.LocalTarget("one-for-all")
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(110)]
        """
    )
    project.cluster()
    execution = project.launch("Root")
    assert execution.wait(60).counts == {"done": 111}
    types = [each["activityType"]["name"] for each in events(execution, "ActivityTaskScheduled")]
    assert types.count("Part") == 110


def test_a_group_stops_before_a_task_whose_successor_looks_complete(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
            def __len__(self): return 0
            def complete(self):
                return super().complete() or (100 <= self.n < 102 and os.path.exists("Part-0.out"))
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(110)]
        """
    )
    done = project.run_local("Root")
    assert done.returncode == 0 and "looks complete before it has run" in done.stdout
    assert [len(project.lines(f"Part-{n}")) for n in range(110)] == [1] * 110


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
        {"swf_cw_alarms": [cw.TaskFailedAlarm(["arn:aws:sns:us-east-1:123456789012:ops"])]},
        {"swf_cw_alarms": property(lambda self: 1 / 0)},
        {"swf_start_to_close_timeout": 60},
        {"swf_schedule_to_start_timeout": 60},
        {"swf_heartbeat_timeout": 60},
        {"worker_timeout": 60},
        {"swf_running_mutex": "m"},
        {"resources": {"db": 1}},
        {"output": luigi.Task.output},
    ],
    ids=lambda attributes: next(iter(attributes)),
)
def test_what_keeps_a_task_out_of_groups(attributes):
    assert may_group(swf_cw_alarms=[]) and not may_group(**attributes)


def test_swf_group_must_be_a_boolean():
    with pytest.raises(PipelineError, match="swf_group must be True or False, not 'no'"):
        may_group(swf_group="no")
