"""Calls to SWF that hang, come late, get lost or are refused."""

import json
import threading
from functools import partial

import pytest
from harness import DOMAIN, events, eventually
from proxy import Drop, Proxy, Refuse

WAITS = "class Root(Step):\n    def work(self): wait_for('go')"


def cluster(project, lost_timeout, **hooks):
    """Only the worker goes through the proxy."""
    project.write("luigi.cfg", f"[swfscheduler]\nworker-lost-timeout = {lost_timeout}\n")
    project.server()
    project.decider()
    return project.worker(**Proxy(project, **hooks).env)


def test_a_kill_for_want_of_swf_brings_patience(project):
    is_down = threading.Event()

    def before(*_):
        if is_down.is_set():
            raise Drop

    project.pipeline(WAITS)
    worker = cluster(project, 3, before=before)
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    is_down.set()
    eventually(lambda: "because SWF could not be reached" in worker.output())
    is_down.clear()
    project.write("go", "")
    assert execution.wait(60).succeeded
    assert events(execution, "ActivityTaskScheduled")[-1]["heartbeatTimeout"] == "6"


def test_a_poll_whose_reply_is_late_starts_nothing(project):
    def after(operation, request, reply):
        if reply.get("activityId") == "Root__99914b932b":
            eventually(lambda: events(execution, "ActivityTaskTimedOut"))

    project.pipeline("class Root(Step): pass")
    worker = cluster(project, 3, after=after)
    execution = project.launch("Root")
    assert execution.wait(60).succeeded and project.lines("Root") == ["ran"]
    assert "Root__99914b932b was not started" in worker.output()


@pytest.mark.parametrize("code", [None, "InvalidSignatureException", "UnrecognizedClientException"])
def test_heartbeats_go_on_while_a_report_hangs_or_is_badly_signed(project, code):
    beats = []

    def before(operation, request):
        beats.extend([1] * (operation == "RecordActivityTaskHeartbeat" and project.has("Root.out")))
        if operation == "RespondActivityTaskCompleted" and project.has("Root.out"):
            if code and len(beats) < 3:
                raise Refuse(code, "Signature expired")
            eventually(lambda: len(beats) >= 3)

    project.pipeline("class Root(Step): pass")
    cluster(project, 4, before=before)
    execution = project.launch("Root")
    assert execution.wait(60) and not events(execution, "ActivityTaskTimedOut")
    assert project.lines("Root") == ["ran"]


def test_a_withdrawal_is_no_cancel_whether_or_not_reads_work(project):
    refused = []

    def before(operation, request):
        if operation == "GetWorkflowExecutionHistory":
            refused.append(operation)
            if len(refused) == 1:
                raise Refuse("AccessDeniedException", "no")

    project.pipeline(WAITS)
    cluster(project, 4, before=before)
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    execution.signal("luigi-swf.withdraw", '{"v":2,"activity":"Root__99914b932b"}')
    eventually(lambda: len(refused) >= 3)
    project.write("go", "")
    assert execution.wait(60) and project.lines("Root") == ["ran"]


def test_a_yield_works_where_a_cancel_needs_a_request(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
        class Root(Step):
            def run(self):
                for n in range(2):
                    yield Part(n)
                self.save()
        """
    )
    project.server("--like-aws")
    project.decider()
    project.worker()
    done = project.cli("run", "--domain", DOMAIN, "--module", "flow", "Root")
    assert done.returncode == 0 and done.stdout.count("suspended Root()") == 2


def test_reads_that_lag_do_not_take_back_an_end(project):
    project.pipeline("class Root(Step): pass")
    project.server("--like-aws")
    for has_ended in (
        lambda execution: execution.wait(60).status == "terminated",
        lambda execution: "closeStatus" in execution.describe()["executionInfo"],
        lambda execution: events(execution, "WorkflowExecutionTerminated"),
    ):
        execution = project.launch("Root")
        execution.terminate()
        eventually(partial(has_ended, execution))
        for _ in range(10):
            assert execution.describe()["executionInfo"]["closeStatus"] == "TERMINATED"
            assert execution.history()[-1]["eventType"] == "WorkflowExecutionTerminated"


def test_retry_starts_a_terminated_workflow_again_that_reads_still_show_as_open(project):
    def before(operation, request):
        if operation == "SignalWorkflowExecution" and not project.has("terminated"):
            project.write("terminated", "")
            execution.terminate()

    project.pipeline("class Root(Step): pass")
    project.server()
    execution = project.launch("Root")
    command = ("retry", "--domain", DOMAIN, "Root")
    assert "is running and has no failed task" in project.cli(*command).stdout
    done = project.cli(*command, **Proxy(project, before).env)
    assert done.returncode == 0 and "Starting it again" in done.stdout


def test_a_read_of_the_broker_that_lags_is_repeated_without_a_word(project):
    def before(operation, request):
        if operation == "GetWorkflowExecutionHistory" and not project.has("refused"):
            project.write("refused", "")
            raise Refuse("UnknownResourceFault", "Unknown execution")

    def shown(**env):
        return project.cli("resources", "--domain", DOMAIN, "--json", **env).stdout

    project.pipeline("class Root(Step): pass")
    project.cluster()
    assert project.launch("Root").wait(60)
    env = Proxy(project, before).env
    eventually(lambda: json.loads(shown(**env)) == [] and project.has("refused"))


def test_a_lost_reply_to_a_start_is_not_a_clash_and_the_region_is_told(project):
    lost = []

    def after(operation, request, reply):
        if "runId" in reply or "AlreadyStarted" in str(reply):
            lost.append(reply)
            if len(lost) <= 3:
                raise Drop

    project.pipeline(WAITS)
    project.server("--like-aws")
    env = {**Proxy(project, after=after).env, "AWS_REGION": " EU-west-1 "}
    done = project.cli("run", "--domain", DOMAIN, "--detach", "--module", "flow", "Root", **env)
    assert (done.returncode, "already running" in done.stdout) == (0, False)
    assert lost[0]["runId"] in done.stdout and "region eu-west-1" in done.stdout
    assert "running" in project.cli("status", "--domain", DOMAIN, "Root").stdout
    decider = project.decider(AWS_REGION="eu-north-1")
    eventually(lambda: "region eu-north-1" in decider.output())


def test_one_workflow_that_is_slow_to_decide_for_holds_up_no_other(project):
    tries = []

    def before(operation, request):
        if (
            operation == "RegisterActivityType"
            and request["name"] == "Slow"
            and not project.has("Quick.out")
        ):
            tries.append(project.write("stuck", ""))
            eventually(lambda: project.has("Quick.out"))

    project.pipeline(
        """
        class Slow(Step): pass
        class Gate(Step):
            def work(self): wait_for("stuck")
        class Quick(Step):
            def requires(self): return Gate()
        """
    )
    project.server()
    project.spawn("decider", "run", "--domain", DOMAIN, **Proxy(project, before).env)
    project.worker(slots=2)
    quick = project.launch("Quick")
    eventually(lambda: project.lines("Gate"))
    slow = project.launch("Slow")
    assert quick.wait(60) and slow.wait(60) and len(tries) == 1


def test_a_slot_goes_on_during_one_slow_report_and_a_drain_waits_for_it(project):
    may_report = threading.Event()

    def before(operation, _):
        if operation == "RespondActivityTaskCompleted" and project.lines("order"):
            may_report.wait(60)

    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
            def work(self): note("order", self.n)
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(4)]
        """
    )
    worker = cluster(project, 60, before=before)
    execution = project.launch("Root")
    eventually(lambda: worker.output().count("Finished Part") == 2)
    worker.terminate()
    eventually(lambda: "rain" in worker.output())
    assert len(project.lines("order")) == 2 and worker.poll() is None
    may_report.set()
    assert worker.wait(60) == 0
    eventually(lambda: len(events(execution, "ActivityTaskCompleted")) == 3)
    project.worker()
    assert execution.wait(60) and sorted(project.lines("order")) == [*"0123"]
