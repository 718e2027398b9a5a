import json

import pytest
from harness import DOMAIN, eventually
from proxy import Proxy, Refuse

CALLER = "arn:aws:iam::123456789012:user/jo"


def open_ids(project):
    listed = project.swf.list_open_workflow_executions(
        domain=DOMAIN, startTimeFilter={"oldestDate": 0}
    )
    return [each["execution"]["workflowId"] for each in listed["executionInfos"]]


def test_all_is_well_beside_a_decider_on_a_server_like_aws(project):
    used = set()

    def before(operation, request):
        used.add(request.get("workflowId") or request.get("taskList", {}).get("name") or "")

    project.server("--like-aws")
    project.decider()
    project.write("luigi.cfg", "[swfscheduler]\nallowed-modules = flow\n")
    done = project.cli("doctor", "--domain", DOMAIN, "--json", **Proxy(project, before).env)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (0, True), done.stdout
    assert {"workflow", "decider", "permissions"} <= {each["name"] for each in report["checks"]}
    assert report["behaviours"]["a cancel that nobody requested"] == "refused (ValidationException)"
    assert report["timings_ms"]["history lag"] > 0 and report["cost"]["units"] > 30
    # A carry list is named after a digest of one of doctor's own runs.
    others = {name for name in used if "doctor" not in name.lower() and ".carry." not in name}
    assert len(used) > 1 and others == {""}
    eventually(lambda: not open_ids(project), 5)
    assert json.loads(project.cli("list", "--domain", DOMAIN, "--json").stdout) == []


def test_every_missing_action_and_bad_setting_is_named_without_the_account(project):
    denied = {"ListClosedWorkflowExecutions", "RecordActivityTaskHeartbeat", "RecordMarker"}
    denied |= {"FailWorkflowExecution", "PollForActivityTask"}

    def before(operation, request):
        asked = [operation, *(each["decisionType"] for each in request.get("decisions", ()))]
        for action in denied.intersection(asked):
            raise Refuse("AccessDeniedException", f"{CALLER} may not perform: swf:{action}")

    project.server()
    project.write("luigi.cfg", "[swfscheduler]\r\nDomian = x\r\nnum_workers = many\r\n")
    done = project.cli("doctor", "--domain", DOMAIN, **Proxy(project, before).env)
    named = {line.split()[2][4:] for line in done.stdout.splitlines() if "is missing" in line}
    assert (done.returncode, named) == (1, denied)
    assert "did you mean domain?" in done.stdout and "num-workers must be a number" in done.stdout
    assert "123456789012" not in done.stdout and not open_ids(project)


def test_a_domain_that_keeps_no_closed_runs_has_only_that_problem(project):
    project.server()
    project.swf.register_domain(name=DOMAIN, workflowExecutionRetentionPeriodInDays="NONE")
    project.decider()
    done = project.cli("doctor", "--domain", DOMAIN, "--json")
    results = {each["name"]: each["result"] for each in json.loads(done.stdout)["checks"]}
    assert [name for name in results if results[name] == "problem"] == ["retention"], done.stdout
    assert (results["workflow"], results["decider"]) == ("skipped", "ok")
    assert done.returncode == 1


def test_an_endpoint_that_does_not_answer(project):
    done = project.cli("doctor", "--domain", DOMAIN, AWS_ENDPOINT_URL="http://jo:pw@127.0.0.1:9")
    assert done.returncode == 1 and "problem  connection: Could not connect" in done.stdout
    assert "us-east-1, from AWS_DEFAULT_REGION" in done.stdout and "jo:pw" not in done.stdout


@pytest.mark.parametrize(
    ("config", "env", "message"),
    [
        ("", {"AWS_SESSION_TOKEN": "SEKRET\r"}, "holds a line break"),
        ("", {"AWS_ENDPOINT_URL": "http://127.0.0.1:9/?token=SEKRET"}, "Could not connect"),
        ("aws_secret_access_key SEKRET", {}, "line 2 of luigi.cfg is not"),
        ("aws_secret_access_key = a%SEKRET", {}, "as %%"),
    ],
)
def test_a_mistake_beside_a_secret_does_not_show_it(project, config, env, message):
    project.write("luigi.cfg", f"[swfscheduler]\n{config}\n")
    done = project.cli("doctor", "--domain", DOMAIN, **env)
    assert done.returncode and message in done.stdout and "SEKRET" not in done.stdout
