"""Every state and time that `status` and the dashboard show, against what the tasks really did."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass

import pytest
from commands import test_timings_under_faults
from harness import DOMAIN, eventually, every
from swfsim import service
from swfsim.group import Group
from swfsim.outside import late
from swfsim.pipeline import task
from swfsim.shapes import chain, fan_out, quick_family, tops
from swfsim.workers import Workers
from swfsim.world import World

from luigi_swf._client.backend import Backend
from luigi_swf._client.outcome import Outcome
from luigi_swf._client.reading import story
from luigi_swf._client.reading.attempt_logs import read_log
from luigi_swf._client.reading.record import Record
from luigi_swf._client.status import Status
from luigi_swf._protocol.launch import BackfillSettings, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._task_logs import LogStore
from luigi_swf._ui.timeline_view import timeline

QUICK = {"family": "Quick", "may_group": True, "seconds": 0.1}


@dataclass
class Run:
    start: float
    end: float = math.inf
    has_finished: bool = False


def logged(world):
    """Return the runs of each task, which grow as the model workers do them."""
    log, referee = defaultdict(list), world.referee
    started, ended, finished = referee.process_started, referee.process_ended, referee.finished

    def start(attempt):
        log[attempt.job.tasks[0]].append(Run(world.now))
        started(attempt)

    def end(attempt):
        log[attempt.job.tasks[0]][-1].end = world.now
        ended(attempt)

    def finish(tasks):
        log[tasks[0]][-1].has_finished = True
        finished(tasks)

    referee.process_started, referee.process_ended, referee.finished = start, end, finish
    return log


def status_of(world):
    backend = Backend(world.swf, service.DOMAIN, LogStore())
    return Status(Record(backend, world.workflow_id, world.execution.runId), world.now)


def terminate(world):
    world.referee.see = lambda *_: None  # It takes any termination for an overflow.
    world.swf.terminate_workflow_execution(domain=service.DOMAIN, workflowId=world.workflow_id)


def check(status, log, slack, but=None):
    """A shown time may be off by `slack`. `but` is a task that keeps no log."""
    whole = status.whole()
    for shown in (each for each in whole["tasks"] if each["id"] != but):
        runs, state = log[shown["id"]], shown["state"]
        if state == "done":
            assert any(run.has_finished for run in runs), shown
        elif state == "not-run":
            assert not runs, shown
        elif state in ("running", "interrupted", "failed"):
            assert runs, shown
        elif state != "unknown" and len(runs) > len(shown["history"]):
            is_doubted = status.record.workflow.graph.by_id[shown["id"]].output.outcome
            assert is_doubted or "may have run" in shown["wait"]["text"], shown
        for entry in shown["history"]:
            if (start := entry["started_at"]) is not None:
                assert any(abs(run.start - start) < slack for run in runs), (shown, runs)
            if (end := entry["ended_at"]) and entry["result"] in ("succeeded", "failed"):
                assert any(abs(run.end - end) < slack for run in runs), (shown, runs)
        if shown["duration"] is not None and state == "done":
            spent = sum(run.end - run.start for run in runs[-len(shown["history"]) :])
            assert shown["duration"] == pytest.approx(spent, abs=slack * len(runs)), shown
    for bar in (bar for lane in timeline(status)["lanes"] for bar in lane["bars"]):
        if bar["is_timed"] and bar["task"] != but:
            assert any(abs(run.start - bar["start"]) < slack for run in log[bar["task"]]), bar
    assert sum(whole["counts"].values()) == whole["total"]
    if status.record.has_ended:
        assert Outcome.of(status.record.workflow).counts == whole["counts"]
        assert not whole["counts"].keys() & {"queued", "running", "ready", "waiting"}
    return whole


@pytest.mark.parametrize("seed", range(16))
def test_generated_groups_with_kills_and_pauses(seed):
    rng = random.Random(seed)
    quick = quick_family(rng, ["fail", "lose", "lose", "cut-off"])
    world = World(
        [task("root", *tops(quick)), *quick],
        settings=Settings(lost_timeout=20),
        limits=Limits(group_from=10),
        workers=rng.choice([1, 2, 4]),
        fault_rates={"lost-worker": 0.02, "late-report": 0.05, "unreported-result": 0.05},
        seed=seed,
    )
    log, paused_at = logged(world), rng.uniform(0, 4)
    world.after(paused_at, lambda: world.signal("pause"))
    world.after(paused_at + rng.choice([0.3, 15]), lambda: world.signal("resume"))
    for _ in range(rng.randint(1, 6)):
        check(status_of(world.run(rng.uniform(0, rng.choice([2, 2, 25])))), log, 0.002)
    if not world.end and seed % 3:
        terminate(world) if seed % 3 == 1 else world.cancel()
    check(status_of(world.run()), log, 0.002)


def test_a_grouped_chain_spends_its_time_running():
    timings = status_of(World(chain(120, **QUICK)).run()).whole()["timings"]
    assert timings["totals"]["running"] == pytest.approx(120 * 0.11, abs=0.1)
    assert timings["totals"].get("queue", 0) < 0.1
    assert len({step["task"] for step in timings["critical_path"]} - {None}) == 120


def test_a_grouped_fan_out_does_wait_for_workers():
    totals = status_of(World(fan_out(120, **QUICK), workers=1).run()).whole()["timings"]["totals"]
    assert totals["queue"] == pytest.approx(119 * 0.11, abs=0.1)


@pytest.mark.parametrize("pauses", [False, True])
def test_time_without_any_worker_is_time_waited_for_one(pauses):
    tasks = fan_out(120, **QUICK, has_own_outputs=True)
    world = World(tasks, settings=Settings(lost_timeout=20), workers=1).run(5.6)
    world.workers._step = lambda name, life: None  # It dies in the middle of a group.
    world.referee.process_ended(*world.referee._processes)
    world.workers.absent_until["default"] = math.inf
    world.after(600, lambda: None)
    status = status_of(world.run(601))
    whole = status.whole()
    assert "lost-worker" in {each["kind"] for each in story.of(status.record, list)}
    waits = [each["wait"]["text"] for each in whole["tasks"][1:] if each["state"] != "done"]
    assert every("a worker on the task list default" in text for text in waits)
    assert every(each["waited"].get("scheduling", 0) < 1 for each in whole["tasks"])
    if pauses:
        world.signal("pause")
        world.run(1).signal("resume")
    world.workers = Workers(world, 1, {})
    whole = status_of(world.run()).whole()
    assert whole["timings"]["totals"].get("scheduling", 0) < 1
    (error,) = [h["error"] for t in whole["tasks"] for h in t["history"] if h["result"] == "lost"]
    assert "Later tasks of its group may have begun too" in error


def test_tasks_that_begin_while_the_one_before_is_checked_overlap(monkeypatch):
    told = Group.progress.fget

    def with_checks(group):
        progress = told(group)
        times = [ms + 50 * (n % 2 == 0) for n, ms in enumerate(progress.get("times", ()))]
        return progress and progress | {"times": times}

    monkeypatch.setattr(Group, "progress", property(with_checks))
    world = World(fan_out(120, **QUICK), workers=1)
    log = logged(world)
    status = status_of(world.run())
    check(status, log, 0.052)
    test_timings_under_faults.check(status.record, world.now)
    assert [lane["rows"] for lane in timeline(status)["lanes"]] == [2]


def test_late_data_and_outside_jobs_are_waits_until_the_workflow_closes():
    data = late("data", 1000, wait_timeout=3600)
    job = task("job", is_outside_job=True, wait_interval=10, job_seconds=1000)
    launch = {"backfill": BackfillSettings("date", "day", False, None)}
    world = World([task("root", "data", "job", wrapper=True), data, job], launch=launch).run(105)

    def shown():
        whole = status_of(world).whole()
        states = [each["state"] for each in whole["tasks"][1:]]
        assert states == [each["state"] for each in whole["backfill"]["days"]]
        return states, [next(iter(each["waited"])) for each in whole["tasks"][1:]]

    assert shown() == (["awaiting-data", "awaiting-job"], ["data", "job"])
    terminate(world)
    assert shown() == (["not-run", "interrupted"], ["data", "job"])


def test_days_that_a_terminated_group_may_have_run_are_unknown():
    launch = {"backfill": BackfillSettings("date", "day", False, None)}
    world = World(fan_out(120, {"wrapper": True}, **QUICK), launch=launch, workers=1)
    log = logged(world)
    terminate(world.run(6.5))
    whole = check(status_of(world), log, 0.002)
    states = {each["id"]: each["state"] for each in whole["tasks"]}
    assert every(day["state"] == states[day["id"]] for day in whole["backfill"]["days"])
    assert whole["backfill"]["counts"]["unknown"] > 1


LOGS_ITSELF = """
    import random
    class Link(Step):
        n = luigi.IntParameter()
        def requires(self): return [Link(self.n - 1)] if self.n else []
        def run(self):
            note("times", f"{self.task_id} start {time.time()}")
            print("link", self.n, flush=True)
            time.sleep(random.Random(self.n).uniform(0.02, 0.08))
            if self.n == 39 and count("Stuck") == 0:
                note("Stuck")
                wait_for("never")
            self.save()
            note("times", f"{self.task_id} end {time.time()}")
    class Root(luigi.WrapperTask):
        def requires(self): return Link(44)
"""


@pytest.mark.parametrize("mishap", ["terminate", "kill"])
def test_real_tasks_in_a_group_that_is_cut_short(project, mishap):
    project.pipeline(LOGS_ITSELF)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout=5\ntask-log-dir=logs\n")
    project.server()
    project.decider()
    worker = project.worker()
    execution = project.launch_with("Root", group_from=10)
    eventually(lambda: project.has("Stuck.log"))
    if mishap == "terminate":
        execution.terminate()
    else:
        worker.kill()
        project.worker()
    execution.wait(90)

    log = defaultdict(list)
    for task_id, what, time in map(str.split, project.lines("times")):
        if what == "start":
            log[task_id].append(Run(float(time)))
        else:
            log[task_id][-1].end, log[task_id][-1].has_finished = float(time), True
    backend = Backend(project.swf, DOMAIN, LogStore(str(project.path / "logs")))
    record = Record.read(backend, execution.workflowId, execution.runId)
    record.refresh_to_its_end()
    status = Status(record, record.workflow.now)
    # An attempt also takes a fork and some checks, and a busy machine may stall those.
    whole = check(status, log, slack=10, but=execution.workflowId)
    assert whole["timings"]["totals"]["running"] > 30 * 0.02
    for node in status.nodes:
        if status.state(node) == "unknown" and log[node.id]:
            printed = read_log(record, status.possible_attempts(node)[-1]).pieces
            assert f"link {node.params['n']}" in "".join(printed)
    for shown in whole["tasks"]:
        if shown["duration"] is not None and shown["state"] == "done" and log[shown["id"]]:
            assert shown["duration"] >= log[shown["id"]][-1].end - log[shown["id"]][-1].start
