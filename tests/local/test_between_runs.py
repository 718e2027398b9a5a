"""Child workflows, and signals and cancel requests that are sent as decisions."""

import pytest
from local.swf_driver import WORKFLOW_TYPE, EngineDriver, attributes_of, decision


def child(workflow_id="c", **more):
    given = {"workflowType": WORKFLOW_TYPE, "taskList": {"name": "children"}, **more}
    return decision("StartChildWorkflowExecution", workflowId=workflow_id, **given)


def last(swf, kind, execution=None):
    return [attributes_of(e) for e in swf.history(execution) if e["eventType"] == kind][-1]


@pytest.fixture
def parent():
    swf = EngineDriver(open_children=2).register()
    swf.start()
    return swf


@pytest.mark.parametrize(
    ("kind", "given", "event"),
    [
        ("Complete", {"result": "r"}, "Completed"),
        ("Fail", {"reason": "r", "details": "d"}, "Failed"),
        ("Cancel", {"details": "d"}, "Canceled"),
    ],
)
def test_a_childs_end_reaches_its_parent_also_after_a_rollover(parent, kind, given, event):
    parent.decide(child())
    again = decision("ContinueAsNewWorkflowExecution", taskList={"name": "children"})
    parent.respond(parent.poll_decision("children"), again)
    assert parent.describe()["openCounts"]["openChildWorkflowExecutions"] == 1
    task = parent.poll_decision("children")
    assert parent.describe(task["workflowExecution"])["executionInfo"]["parent"] == parent.execution
    parent.respond(task, decision(f"{kind}WorkflowExecution", **given))
    links = {"initiatedEventId": 5, "startedEventId": 6, "workflowType": WORKFLOW_TYPE}
    ended = {**given, **links, "workflowExecution": task["workflowExecution"]}
    assert last(parent, f"ChildWorkflowExecution{event}") == ended
    assert parent.describe()["openCounts"]["openChildWorkflowExecutions"] == 0


def test_a_child_that_times_out_or_is_terminated(parent):
    parent.decide(child("a", executionStartToCloseTimeout="5"), child("b"))
    parent.skip(5)
    parent.terminate("b", reason="no")
    assert last(parent, "ChildWorkflowExecutionTimedOut")["timeoutType"] == "START_TO_CLOSE"
    assert "reason" not in last(parent, "ChildWorkflowExecutionTerminated")


@pytest.mark.parametrize(
    ("decisions", "cause"),
    [
        ([child("w")], "WORKFLOW_ALREADY_RUNNING"),
        ([child(workflowType={"name": "no", "version": "1"})], "WORKFLOW_TYPE_DOES_NOT_EXIST"),
        ([child("a"), child("b"), child("c")], "OPEN_CHILDREN_LIMIT_EXCEEDED"),
    ],
)
def test_a_child_that_cannot_start(parent, decisions, cause):
    parent.decide(*decisions)
    assert last(parent, "StartChildWorkflowExecutionFailed")["cause"] == cause
    assert parent.poll_decision()["taskToken"]


@pytest.mark.parametrize(
    ("policy", "status", "is_asked"),
    [("TERMINATE", "CLOSED", False), ("REQUEST_CANCEL", "OPEN", True), ("ABANDON", "OPEN", False)],
)
def test_the_child_policy_applies_when_the_parent_is_terminated(parent, policy, status, is_asked):
    parent.decide(child())
    started = last(parent, "ChildWorkflowExecutionStarted")["workflowExecution"]
    parent.terminate(childPolicy=policy)
    info = parent.describe(started)["executionInfo"]
    assert (info["executionStatus"], info["cancelRequested"]) == (status, is_asked)


@pytest.mark.parametrize(
    ("verb", "given", "effect"),
    [("Signal", {"signalName": "s"}, "Signaled"), ("RequestCancel", {}, "CancelRequested")],
)
def test_reaching_another_run(parent, verb, given, effect):
    sender, target = parent.execution, parent.start("other", taskList={"name": "others"})
    kind = f"{verb}ExternalWorkflowExecution"
    wrong = decision(kind, workflowId="other", runId="earlier", **given)
    parent.decide(decision(kind, workflowId="other", **given), wrong)
    origin = {"externalWorkflowExecution": sender, "externalInitiatedEventId": 5}
    assert last(parent, f"WorkflowExecution{effect}", target) == {**given, **origin}
    assert last(parent, f"ExternalWorkflowExecution{effect}", sender)["workflowExecution"] == target
    assert last(parent, f"{kind}Failed", sender)["cause"] == "UNKNOWN_EXTERNAL_WORKFLOW_EXECUTION"
