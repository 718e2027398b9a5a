"""Pausing, the queues, and word of a workflow that does not move."""

import json

from harness import DOMAIN, eventually
from proxy import Proxy

PIPELINE = """
    class Part(Step):
        n = luigi.IntParameter()
        def work(self): wait_for("go")
    class Root(luigi.WrapperTask):
        def requires(self): return [Part(n) for n in range(3)]
    class Score(Step):
        swf_task_list, swf_wf_late_after = "gpu", 1
        date = luigi.DateParameter(default=datetime.date(2026, 1, 1))
"""


def cli(project, *args):
    return project.cli(*args, "--domain", DOMAIN).stdout


def counts(project, name):
    return json.loads(cli(project, "status", name, "--json"))["counts"]


def test_pause_and_resume(project):
    project.pipeline(PIPELINE)
    project.cluster(slots=1)
    root = project.launch("Root")
    eventually(lambda: list(project.path.glob("Part-*.log")))
    assert "Asked to pause Root__" in cli(project, "pause", "Root")
    eventually(lambda: counts(project, "Root").get("ready") == 2)
    project.write("go", "")
    cli(project, "pause", "--all")
    later = project.launch("Part", "--n", "7")
    eventually(lambda: "Paused with the whole domain" in cli(project, "status", "Part"))
    assert not project.lines("Part-7")
    eventually(lambda: "The domain is paused." in cli(project, "queues"))
    assert [each["ready"] for each in json.loads(cli(project, "queues", "--json"))] == [3]
    assert "stays paused by itself" in cli(project, "resume", "--all")
    assert later.wait(60) and counts(project, "Root") == {"waiting": 1, "ready": 2, "done": 1}
    cli(project, "resume", "Root")
    assert root.wait(60)


def test_a_dead_list_is_told_from_a_busy_one_and_reported_by_it(project, webhook):
    project.pipeline(PIPELINE)
    hook = f"Webhook({webhook.url!r}, on=('late', 'stalled'))"
    project.write("alerts.py", f"from luigi_swf.notify import Webhook\nALL = [{hook}]")
    project.write("luigi.cfg", "[swfscheduler]\nnotifications = alerts:ALL\nstalled-after-sec = 8")
    project.cluster(slots=1)
    project.launch("Part", "--n", "1")
    eventually(lambda: project.lines("Part-1"))
    project.launch("Root")
    score = project.launch("Score")

    def told():
        return {(each["luigi_swf"]["event"], each["luigi_swf"]["family"]) for each in webhook.posts}

    eventually(lambda: told() >= {("late", "Score"), ("stalled", "Score"), ("stalled", "Root")})

    def states():
        return {
            q["task_list"]: (q["state"], q["running"])
            for q in json.loads(cli(project, "queues", "--json"))
        }

    eventually(lambda: states().items() >= {("default", ("busy", 1)), ("gpu", ("dead", 0))})
    assert "dead: work has waited" in cli(project, "queues")
    read = set()
    env = Proxy(project, lambda _, r: read.add(r.get("execution", {}).get("workflowId"))).env
    shown = project.cli("status", "Score", "--domain", DOMAIN, **env).stdout
    assert "task list gpu are down, or busy" in shown and read == {None, score.workflowId}
    assert "s3cr3t" not in str(score.history())


def test_a_worker_without_a_webhooks_address_leaves_it_to_another(project, webhook):
    project.pipeline(
        """
        from luigi_swf.notify import Webhook
        class Part(Step):
            n = luigi.IntParameter()
            swf_notifications = [Webhook(os.environ.get("HOOK"), on=["success"])]
        """
    )
    project.server()
    project.decider()
    lacking, _ = project.worker(), project.worker(HOOK=webhook.url)
    for sent in range(1, 20):
        assert project.launch("Part", "--n", str(sent)).wait(60) and len(webhook.posts) == sent
        if "a webhook has no address" in lacking.output():
            break
    assert "a webhook has no address" in lacking.output()


def test_another_teams_alert_brings_no_advice_to_deploy(project):
    project.pipeline(PIPELINE + "        swf_wf_notifications = [Callback(print, on='late')]\n")
    project.write("flow.py", "from luigi_swf.notify import Callback\n" + project.read("flow.py"))
    project.write("other/luigi.cfg", "")
    project.server()
    project.decider()
    project.launch("Score")
    other = project.spawn("worker", "run", "--domain", DOMAIN, cwd=project.path / "other")
    eventually(lambda: "to another worker" in other.output())
    assert "another team's" in other.output()
    assert "deploy" not in other.output() and "WARNING" not in other.output()
