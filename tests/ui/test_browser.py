import html
import json
import re

from harness import DOMAIN, events, eventually
from playwright.sync_api import expect
from ui.browsing import button, confirm, expect_status, mail_link
from ui.large_workflow import simulate

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>\x1b[31m"
SPELLED = HOSTILE.replace("\x1b", r"\x1b")
LOGGED = "loading " + HOSTILE.removesuffix("\x1b[31m")
BREAKS = """
    class Good(Step): pass
    class Load(Step):
        text = luigi.Parameter()
        name = "Load"
        def work(self):
            print("loading", self.text)
            if not os.path.exists("fixed"):
                raise ValueError(self.text)
            wait_for("go")
    class Report(Step):
        text = luigi.Parameter(default="plain")
        name = "Report"
        def requires(self): return [Good(), Load(self.text)]
    class Patient(Report):
        swf_wf_retry_window = 600
"""


def click_in_webmail(page, link):
    """To a browser, localhost and 127.0.0.1 are different sites."""
    body = f'<a href="{html.escape(link)}">Open</a>'
    inbox = "http://localhost:8025/inbox"
    page.route(inbox, lambda route: route.fulfill(content_type="text/html", body=body))
    page.goto(inbox)
    page.get_by_text("Open").click()


def test_a_failed_workflow_is_read_retried_and_seen_to_complete(project, dashboard, page):
    project.pipeline(BREAKS)
    project.run_local("Report", "--text", HOSTILE)
    page.goto(dashboard("--local").url)
    assert "token" not in page.url

    page.get_by_role("link", name="Report").click()
    expect_status(page, "failed")
    page.locator("#graph .box.bad").click()

    expect(page.locator("aside")).to_be_focused()
    expect(page.locator("#task-list")).to_have_text("Task list: default")
    expect(page.locator("#traceback")).to_contain_text(f"ValueError: {SPELLED}")
    expect(page.locator("#parameters dd")).to_have_text(SPELLED)
    expect(page.locator("#log")).to_contain_text(LOGGED)
    for view, shown in ("Timeline", "#timeline .bar.bad"), ("Tasks", "#tasks .error"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(shown)).to_have_count(1)
        assert page.locator("main script, main img, aside script, aside img").count() == 0
    project.write("fixed", "")

    button(page, "Retry").click()
    confirm(page, f"Start Report(text={SPELLED}) again?")

    expect(page.locator("#attempts")).to_contain_text("#1 running")
    expect(page.locator("#log")).to_have_text(LOGGED)
    project.write("go", "")
    expect_status(page, "completed")
    assert project.lines("Good") == ["ran"] and project.has("Report.out")


def test_mail_links_show_the_way_but_never_act(project, dashboard, page):
    project.pipeline(BREAKS)
    project.cluster()
    execution = project.launch("Patient")
    ui = dashboard("--domain", DOMAIN)
    eventually(lambda: events(execution, "ActivityTaskFailed"))
    scheduled = events(execution, "ActivityTaskScheduled")
    (task,) = (each["activityId"] for each in scheduled if each["activityType"]["name"] == "Load")

    click_in_webmail(page, mail_link(ui, execution, task=task, action="log"))
    expect(page.get_by_role("heading")).to_have_text("This dashboard needs its token")
    page.get_by_label("Address or token").fill(ui.url)
    button(page, "Open the dashboard").click()
    expect(page.locator("#log")).to_contain_text("loading plain")
    expect(page.locator("#log")).to_be_in_viewport()
    for fields, name in [
        ({"action": "retry"}, "Retry failed tasks"),
        ({"action": "mark-done", "task": task}, "Mark done"),
        ({"action": "retry", "task": task}, "Retry"),
    ]:
        click_in_webmail(page, mail_link(ui, execution, **fields))
        expect(page.locator(".linked")).to_have_text(name)
        expect(page.locator(".linked")).to_be_in_viewport()
    signals = {each["signalName"] for each in events(execution, "WorkflowExecutionSignaled")}
    assert signals == {"luigi-swf.broker"}

    button(page, "Retry").click()
    reason = page.get_by_label("Reason (optional)")
    for refused in ("", "x" * 257):
        reason.fill(refused)
        reason.press("Enter")
        expect(page.locator("dialog")).to_be_visible()
    reason.fill(LOGGED)
    reason.press("Enter")
    expect(page.locator("#attempts")).to_contain_text("#2 failed")
    button(page, "Mark done").click()
    confirm(page, "Mark Load(text=plain) done?")

    expect_status(page, "completed")
    expect(page.locator("#counts")).to_contain_text("1 marked done")
    page.get_by_role("link", name="Events", exact=True).click()
    story = [
        "Launched",
        "Planned on the release",
        "Attempt 1",
        "retry.*dashboard",
        "Attempt 2",
        "mark.*dashboard",
        "Completed",
    ]
    expect(page.locator("#events tbody tr")).to_have_text([*map(re.compile, story)])
    expect(page.locator("#events .reason")).to_have_text([f"Reason: {LOGGED}"])
    assert page.locator("main script, main img").count() == 0


def test_cancel_asks_first_and_retry_moves_to_the_new_execution(project, dashboard, page):
    project.pipeline(BREAKS)
    project.write("fixed", "")
    project.server()
    project.decider()
    execution = project.launch("Report")
    page.goto(dashboard("--domain", DOMAIN).url)
    page.get_by_role("link", name="Report").click()

    button(page, "Cancel").click()
    button(page, "Go back").click()
    assert not events(execution, "WorkflowExecutionCancelRequested")
    button(page, "Cancel").click()
    button(page, "Cancel workflow").click()
    expect_status(page, "cancelled")
    button(page, "Retry workflow").click()
    expect(page.locator("dialog[open]")).to_contain_text("This run has closed (cancelled)")
    page.evaluate("document.body.addEventListener('click', (e) => window.wasHit ||= e.detail > 1)")
    button(page, "Start again").dblclick(delay=50)

    expect_status(page, "running")
    assert not page.evaluate("window.wasHit")
    expect(page.locator(".facts")).not_to_contain_text(execution.runId)


def test_stopping_the_dashboard_ends_the_local_workflow_that_it_runs(project, dashboard, page):
    project.pipeline(BREAKS)
    project.run_local("Report")
    project.write("fixed", "")
    ui = dashboard("--local")
    page.goto(ui.url)
    page.get_by_role("link", name="Report").click()
    button(page, "Retry workflow").click()
    confirm(page, "Start Report(text=plain) again?")
    eventually(lambda: len(project.lines("Load")) == 2)

    ui.process.terminate()

    assert ui.process.wait() == 0
    expect(page.locator("#problem")).to_contain_text("Cannot reach")
    eventually(lambda: not project.survivors())
    status = json.loads(project.cli("status", "--local", "--json", "Report").stdout)
    assert status["reason"] == "the program that ran it was stopped"
    assert status["counts"]["interrupted"] == 1


def test_a_large_workflow_is_grouped_merged_paged_and_searched(project, dashboard, page):
    simulate(project.path / ".luigi-swf", "local", 3_004, history_events=6_000)
    page.goto(dashboard("--local").url)
    page.get_by_role("link", name="Backfill").click()

    expect(page.locator("#graph .box")).to_have_count(6)
    page.locator("#graph .box", has_text="1,500 tasks, 15 failed").click()
    expect(page.locator(".pager")).to_contain_text(re.compile("^1.50 of 1,500"))
    expect(page.locator("#tasks .badge").first).to_have_text("failed")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text(re.compile("^51.100 of"))
    page.get_by_role("searchbox").press_sequentially("eoferror shard=12")
    expect(page.locator("#tasks tbody tr")).to_have_text([re.compile("shard=1277")])
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("#timeline .lane.worker")).to_have_count(16)
    expect(page.locator("#shares > span").first).to_contain_text("Waiting for a worker")
    assert page.locator("#timeline .path .step").count() < 30
    assert page.locator("#timeline .bar").count() < 2_200
    expect(page.locator("#timeline .bar.bad")).to_have_count(15)
