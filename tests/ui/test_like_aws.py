"""One dashboard on `server --like-aws`, with its logs on moto's S3."""

import datetime
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import boto3
import pytest
from harness import DOMAIN, Project, eventually
from moto.server import ThreadedMotoServer
from playwright.sync_api import expect
from proxy import Drop, Proxy
from ui.browsing import (
    PHONE,
    button,
    confirm,
    expect_no_sideways_scrolling,
    expect_status,
    fragment,
    link,
    start_dashboard,
)

from luigi_swf._client.backend import Backend
from luigi_swf._client.control import schedules
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.plan import Entry, Options
from luigi_swf._protocol.schedule import Definition
from luigi_swf._task_logs import LogStore
from luigi_swf._ui.catalogue import Catalogue
from luigi_swf.local.engine import Engine
from luigi_swf.local.store import Store

PIPELINE = """
    class Load(Step):
        swf_wf_retry_window = 600
        def work(self):
            print("try", count("Load"))
            raise ValueError("no")
    class Doomed(Step):
        swf_wf_retry_window = 600
        def work(self): raise ValueError("no")
    class Crawl(Step):
        resources = {"warehouse": 1}
        def work(self):
            self.set_status_message("<b>half</b> way")
            self.set_progress_percentage(49.6)
            self.set_tracking_url("http://localhost:8088/job?id=7")
            wait_for("never")
"""
LAST_NIGHT = datetime.date(2026, 12, 31)


def store_closed_runs(folder, count):
    """One a night, the last one for LAST_NIGHT. Return their run ids, the oldest first."""
    now = time.time() - 3600 * count
    with Store(folder) as store:
        engine, run_ids = Engine(store, clock=lambda: now), []
        engine.call(
            "RegisterDomain", {"name": DOMAIN, "workflowExecutionRetentionPeriodInDays": "30"}
        )
        engine.call("RegisterWorkflowType", {"domain": DOMAIN, "name": "Export", "version": "1"})
        for age in reversed(range(count)):
            params = {
                "to": "s3://company-data/de/acme",
                "day": str(LAST_NIGHT - datetime.timedelta(age)),
            }
            root = Entry(f"Export_s3___company_dat_{age}", Options("Export"), ref={}, params=params)
            named = {"domain": DOMAIN, "workflowId": root.id}
            started = engine.call(
                "StartWorkflowExecution", named | Launch(root).attributes("1", "nobody")
            )
            engine.call("TerminateWorkflowExecution", named)
            run_ids.append(started["runId"])
            now += 3599
    return run_ids


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Tests come in any order, so each that steers a workflow has one to itself."""
    project, s3 = (
        Project(tmp_path_factory.mktemp("site")),
        ThreadedMotoServer("127.0.0.1", 0, False),
    )
    s3.start()
    project.closers.append(s3.stop)
    try:
        url = project.env["AWS_ENDPOINT_URL_S3"] = f"http://127.0.0.1:{s3.get_host_and_port()[1]}"
        boto3.Session().client("s3", endpoint_url=url).create_bucket(Bucket="logs")
        project.write("luigi.cfg", f"[swfscheduler]\ndomain={DOMAIN}\ntask-log-dir=s3://logs/x\n")
        project.pipeline(PIPELINE)
        run_ids = store_closed_runs(project.path / "swf-data", 301)
        project.server("--like-aws")
        project.decider()
        project.worker(slots=2)
        proxy = Proxy(project)
        backend = Backend(project.swf, DOMAIN, LogStore())
        yearly = Definition("yearly", "0 0 1 6 *", ["--module", "flow", "Load"], "none")
        # Each of these mostly waits, as for SWF to know a new type.
        with ThreadPoolExecutor() as pool:
            added, launched = (
                pool.submit(schedules.add, backend, yearly, {}),
                pool.map(project.launch, ["Load", "Crawl", "Doomed"]),
            )
            ui = start_dashboard(project, **proxy.env)
        assert added.result() is None
        load, crawl, doomed = launched
        yield SimpleNamespace(
            project=project,
            backend=backend,
            proxy=proxy,
            ui=ui,
            run_ids=run_ids,
            load=load,
            crawl=crawl,
            doomed=doomed,
        )
    finally:
        project.close()


def test_any_run_is_found_and_back_returns_to_the_same_place(site, page):
    page.goto(f"{site.ui.url}#family=Export")
    expect(page.locator(".pager")).to_contain_text("of 301")
    page.get_by_role("searchbox").fill("acme 2026-03-06")
    expect(page.locator("#runs .detail")).to_have_text(
        ["to=s3://company-data/de/acme, day=2026-03-06"]
    )
    page.get_by_role("searchbox").fill("2026-0")
    expect(page.locator(".pager")).to_contain_text("of 209")
    link(page, "Next").click()
    expect(page.locator(".pager")).to_contain_text("51")
    row = page.locator("#runs .row-link").nth(40)
    row.scroll_into_view_if_needed()
    position = page.evaluate("new Promise((done) => requestAnimationFrame(() => done(scrollY)))")
    row.click()
    expect_status(page, "terminated")
    expect(page.locator("#counts")).to_have_text("1 not run")

    page.go_back()

    expect(page.get_by_role("searchbox")).to_have_value("2026-0")
    expect(page.locator(".pager")).to_contain_text("51")
    assert page.evaluate("scrollY") == position > 500
    page.get_by_label("To", exact=True).fill("2001-01-01")
    expect(page.locator("#executions")).to_contain_text("No execution matches.")
    age, run_id = next(each for each in enumerate(reversed(site.run_ids)) if "+" in each[1])
    for address in (f"{age}&run={run_id}", f"{age}"):
        page.goto(f"{site.ui.base}#page=resources")
        page.goto(f"{site.ui.base}#workflow=Export_s3___company_dat_{address}")
        expect(page.locator(".facts").first).to_contain_text(run_id)


def test_a_comparison_keeps_the_search_and_back_restores_the_fields(site, page):
    page.goto(f"{site.ui.url}#family=Export&search=2026-11")
    link(page, "Compare recent runs").click()
    labels = page.locator("#grid .caption")
    expect(labels).to_have_text([f"2026-11-{day}" for day in range(17, 31)])
    expect(page.locator("#signs")).to_contain_text("not run")
    link(page, "Older").click()
    expect(labels.last).to_have_text("2026-11-16")
    link(page, "List all 30 runs").click()
    link(page, "open0").click()
    page.get_by_role("searchbox").fill("Export(day=2026-11-02)")
    expect(page.locator(".segments a").first).to_have_text("all1")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("2026-11")

    page.get_by_label("From", exact=True).fill("2026-01-01")
    expect(page).to_have_url(re.compile("&tz=."))
    with page.expect_request(lambda request: "since=1774738800&until=1774821600" in request.url):
        page.goto(f"{site.ui.base}#from=2026-03-29&to=2026-03-29&tz=Europe/Berlin")
    expect(page.locator("#zone")).to_have_text("in Europe/Berlin")


def test_the_list_is_read_a_few_pages_at_a_time_and_forgets_what_has_expired(site):
    swf = boto3.Session().client("swf", endpoint_url=site.project.swf.meta.endpoint_url)
    now, retained = [0], {"oldestDate": 0}

    def narrow(params, **_):
        params["maximumPageSize"] = 100
        params.get("startTimeFilter", {}).update(retained)

    def exports():
        catalogue.refresh()
        return [each for each in catalogue.executions if each.family == "Export"]

    swf.meta.events.register("provide-client-params.swf.ListClosedWorkflowExecutions", narrow)
    catalogue = Catalogue(Backend(swf, DOMAIN, LogStore()), lambda: now[0])
    assert 0 < len(exports()) <= 200 and not catalogue.is_whole
    eventually(lambda: exports() and catalogue.is_whole)
    assert [each.run_id for each in exports()] == site.run_ids[::-1]
    retained["oldestDate"], now[0] = exports()[9].started_at - 1, 3600
    eventually(lambda: len(exports()) == 10)


def test_a_retry_runs_once_whatever_is_repeated_and_links_open_their_own_attempt(site, page):
    as_in_a_mail = {"task": "Load", "attempt": 1, "action": "retry"}
    page.goto(site.ui.url + fragment(site.load, view="timeline", **as_in_a_mail))
    expect(page.locator("#output")).to_contain_text("Log of attempt 1try 1")
    lost = []

    def lose_the_first_reply(operation, request, reply):
        if operation == "SignalWorkflowExecution" and not lost:
            lost.append(request)
            raise Drop

    site.proxy.after = lose_the_first_reply
    button(page, "Retry").click()
    with page.expect_request("**/api/retry") as first:
        button(page, "Retry now").dblclick(delay=100)
    expect(page.locator("#attempts")).to_contain_text("#2 failed")
    colleague = page.request.fetch(first.value)

    assert colleague.json()["message"] == "That failure has been retried already."
    expect(page.locator("#notes")).to_contain_text("had been retried or had run meanwhile")
    assert lost and len(site.project.lines("Load")) == 2
    expect(page.locator("#output")).to_contain_text("Log of attempt 2try 2")
    expect(page.locator("#failure h3")).to_have_text("Traceback of attempt 2")
    assert page.evaluate("document.activeElement.closest('aside') !== null")
    # Either slot's lane may come first, and the thin bar may move from under the mouse.
    page.locator("#timeline .bar.bad", has_text="attempt 1").dispatch_event("click")
    expect(page.locator("#log")).to_contain_text("try 1")
    page.goto(site.ui.base + fragment(site.load, task="Load", attempt=2, action="log"))
    expect(page.locator("#log")).to_contain_text("try 2")
    with page.expect_download() as download:
        link(page, "Download the whole log").click()
    assert download.value.path().read_text().startswith("try 2\nTraceback")


def test_a_running_task_shows_its_progress_and_what_it_holds(site, page):
    page.set_viewport_size(PHONE)
    page.goto(f"{site.ui.url}#page=resources")
    expect(page.locator(".resource")).to_contain_text("1 of 1 in use")
    expect_no_sideways_scrolling(page)
    page.locator(".resource a").click()

    expect(page.locator("#report")).to_contain_text("<b>half</b> way50%")
    expect(page.locator("#report a")).to_have_attribute("href", "http://localhost:8088/job?id=7")
    link(page, "Queues").click()
    expect(page.locator("#queues tbody tr", has_text="Crawl")).to_contain_text("working")
    expect_no_sideways_scrolling(page)
    page.goto(site.ui.base + fragment(site.load))
    expect(button(page, "Retry failed tasks")).to_be_in_viewport(ratio=1)


def test_a_schedule_is_paused_from_its_page(site, page):
    page.goto(f"{site.ui.url}#page=schedules")
    expect(page.locator("#schedule-yearly")).to_contain_text("0 0 1 6 * (UTC)")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"20\d\d.*UTC.*allowCatch-up1 d"))
    button(page, "Pause").click()
    page.get_by_label("Reason").fill("holidays")
    button(page, "Pause schedule").click()

    expect(page.locator("#toast")).to_have_text("Paused the schedule yearly.")
    eventually(lambda: schedules.read(site.backend, "yearly").schedule.is_paused)
    expect(page.locator("#schedule-yearly .change")).to_contain_text("Reason: holidays")


def test_a_confirmation_closes_on_navigation_and_a_cancel_is_not_undone(site, page):
    page.goto(site.ui.url + fragment(site.crawl))
    expect_status(page, "running")
    page.goto(site.ui.base + fragment(site.doomed, task="Doomed"))
    for name, subject in ("Mark done", "Mark Doomed done?"), ("Cancel", "Cancel Doomed?"):
        button(page, name).click()
        expect(page.locator("dialog h2")).to_have_text(subject)
        page.go_back()
        expect(page.locator("dialog")).to_be_hidden()
        page.go_forward()
    expect(button(page, "Retry failed tasks")).to_be_visible()
    page.route("**/api/execution?*", lambda _: None)  # The page stays as it is.
    site.doomed.request_cancel()
    assert site.doomed.wait().status == "cancelled"

    button(page, "Retry failed tasks").click()
    button(page, "Retry now").click()

    # The dashboard's read may show the request to cancel, and not yet the end.
    refusal = r"(has closed meanwhile \(cancelled\)|is being cancelled), so nothing was done"
    expect(page.locator("#toast")).to_contain_text(re.compile(refusal))
    assert len(site.project.lines("Doomed")) == 1
    page.evaluate("location.hash = 'page=queues'")
    assert eventually(lambda: page.locator("#toast").is_hidden(), 5)


def test_silence_is_told_everywhere_and_stops_actions(site, page):
    page.set_viewport_size(PHONE)
    page.goto(site.ui.url + fragment(site.crawl, task="Crawl"))
    expect(page.locator("#attempts")).to_contain_text("running")
    answers = threading.Event()
    site.proxy.before = lambda *_: answers.wait()
    try:
        expect(page.locator("#problem")).to_contain_text("SWF is not answering. What you see is")
        expect(page.locator("#problem")).to_contain_text(" s old, from ")
        page.mouse.wheel(0, 2000)
        expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
        page.locator("#problem").click()  # Nothing covers it.
        page.set_viewport_size({"width": 1400, "height": 800})
        button(page, "Cancel").click()
        confirm(page, "Cancel Crawl?")
        expect(page.locator("#toast")).to_have_text(
            f"Cancel ({site.crawl.workflowId}): SWF is not answering, so nothing was sent."
        )
    finally:
        answers.set()
    expect(page.locator("#problem")).to_be_hidden()
    assert site.crawl.describe()["executionInfo"]["cancelRequested"] is False
