"""Quick tasks of a large family share activities, and each is still a task of its own."""

import json
import os
import time

import luigi
import pytest
from harness import events, eventually

from luigi_swf import cw
from luigi_swf._pipeline import options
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


def test_a_lost_worker_repeats_only_the_task_that_it_was_running(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
            def run(self):
                note(self.name)
                print("printed by", self.n)
                with open(self.output().path, "w") as out:
                    if self.n == 200 and count(self.name) == 1:
                        os.kill(int(open("worker").read()), signal.SIGKILL)
                        wait_for("never")
                    out.write("whole")
        """
    )
    project.write("flow.py", project.read("flow.py") + FAMILY)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    (worker,) = project.cluster(slots=1)
    project.write("worker", str(worker.pid))
    execution = project.launch("Root")
    worker.wait(60)
    # Someone makes the next output by hand. That must not pass for proof that 200 had finished.
    project.write("Part-201.out", "whole")
    os.utime(project.path / "Part-201.out", (time.time() + 10,) * 2)
    project.worker()
    assert execution.wait(90).counts == {"done": 241}
    assert repeated(project) == {200: 2}
    assert "printed by 199" in project.cli("logs", "--domain", "test", "Root", "Part(n=199)").stdout
    assert {project.read(f"Part-{n}.out") for n in range(240)} == {"whole"}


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
