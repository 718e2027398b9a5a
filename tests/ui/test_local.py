"""One `ui --local`, beside the commands that run its workflows."""

import json
import re
from types import SimpleNamespace

import pytest
from harness import Project, eventually
from playwright.sync_api import expect
from ui.browsing import (
    PHONE,
    button,
    confirm,
    expect_no_sideways_scrolling,
    expect_status,
    link,
    start_dashboard,
)

PIPELINE = r"""
    class Bad(Step):
        n = luigi.IntParameter()
        def work(self): raise ValueError("no")
    class Slow(Step):
        def run(self):
            if not count("Slow"):
                time.sleep(0.3)
            note("Slow")
            yield Leaf(0)
            self.save()
    class Leaf(Step):
        n = luigi.IntParameter()
    class Night(Step):
        def requires(self): return [Bad(1), Bad(2), Slow(), *map(Leaf, range(1, 15))]
    class Talks(Step):
        def work(self):
            for batch in range(3):
                wait_for(f"batch-{batch}")
                print(*(f"line {batch}.{n}" for n in range(100)), sep="\n")
                print(*(f"\r\x1b[32m{n}%\x1b[0m" for n in range(101)), sep="", flush=True)
            wait_for("never")
"""
DRAWN_NAMES = """async (families) => {
    const { graphView } = await import("./static/graph.js");
    const boxes = families.map((key) => ({ key, family: key, total: 2, counts: { done: 2 } }));
    const [drawn] = graphView({ boxes, edges: [] }, null, 800);
    return [...drawn.querySelectorAll(".name")].map((each) => each.textContent);
}"""
AT_END = "(log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2"


def after_a_failed_night(project):
    project.pipeline(PIPELINE)
    assert project.run_local("Night").returncode == 1
    return SimpleNamespace(project=project, ui=start_dashboard(project, "--local"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Tests come in any order, so none may change its run of Night."""
    project = Project(tmp_path_factory.mktemp("site"))
    try:
        yield after_a_failed_night(project)
    finally:
        project.close()


def test_a_wrong_token_and_an_unknown_run_get_plain_words(site, page):
    page.goto(f"{site.ui.base}#workflow=Night&run=none")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Address or token").fill("guess")
    button(page, "Open the dashboard").click()
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    page.get_by_label("Address or token").fill(site.ui.token)
    button(page, "Open the dashboard").click()

    expect(page.locator("main")).to_have_text(
        "The domain local has no such run: its ids are wrong, or it has expired."
    )


def test_the_views_tell_where_the_time_went(site, page):
    page.goto(f"{site.ui.url}#workflow=Night")
    graph = page.locator("#graph")
    expect(graph.locator(".box")).to_have_count(19)
    width = graph.locator("> svg").get_attribute("width")
    button(page, "Fit").click()
    expect(graph.locator("> svg")).not_to_have_attribute("width", width)
    assert graph.evaluate("(each) => each.scrollHeight <= each.clientHeight")
    link(page, "Executions").click()
    link(page, "Night").click()
    expect(graph.locator("> svg")).to_have_attribute("width", width)

    page.set_viewport_size(PHONE)
    link(page, "Tasks").click()
    link(page, "Duration").click()
    expect(page.locator("#tasks .row-link").first).to_have_text("Slow")
    expect_no_sideways_scrolling(page)
    link(page, "Timeline").click()
    expect(page.locator("#timeline .name").nth(1)).to_have_text("Planning")
    expect(page.locator("#shares")).to_contain_text("Running tasks")
    expect(page.locator("#timeline .bar.bad title").first).to_contain_text("Bad(n=1): failed")
    expect_no_sideways_scrolling(page)
    page.set_viewport_size({"width": 200, "height": 400})  # a phone at twice the size
    for name in ("luigi-swf", "Resources"):
        page.evaluate("scrollTo(0, 0)")
        expect(link(page, name)).to_be_in_viewport(ratio=1)
    expect_no_sideways_scrolling(page)
    names = page.evaluate(DRAWN_NAMES, [f"LoadCustomerOrdersFrom{end}" for end in ("Eu", "Us")])
    assert names == ["LoadCustomerOrdersFromEu", "LoadCustomerOrdersFromUs"]
    spans = [0.04, 9.96, 12.6, 59.6, 119.7, 3599.6, 7190, 86_390]
    script = "(spans) => import('./static/format.js').then((each) => spans.map(each.duration))"
    rounded = ["0.0 s", "10 s", "13 s", "1 min", "2 min", "1 h", "2 h", "1 d"]
    assert page.evaluate(script, spans) == rounded


def test_marks_add_up_over_restarts_and_an_old_link_leads_on(project, page):
    site = after_a_failed_night(project)
    page.goto(f"{site.ui.url}#workflow=Night&task=Bad(n=1)&action=mark-done")
    expect(page.locator(".linked")).to_have_text("Mark done")
    old_link = page.url
    button(page, "Mark done").click()
    confirm(page, "Mark Bad(n=1) done and start again?")
    expect(page.locator("#counts")).to_contain_text("1 marked done")
    expect_status(page, "failed")
    page.locator("#failures a").click()
    expect(page.locator("aside h2 + .badge")).to_have_text("failed")
    button(page, "Mark done").click()
    confirm(page, "Mark Bad(n=2) done and start again?", "These earlier marks are kept:Bad(n=1)")
    expect_status(page, "completed")
    assert [len(site.project.lines(f"Bad-{n}")) for n in (1, 2)] == [1, 2]

    page.goto(old_link)

    expect(page.locator("main .successor .badge")).to_have_text("completed")
    expect(page.locator("button[data-order]")).to_have_count(0)
    page.locator("#graph .box", has_text="Slow").click()
    button(page, "Rerun with dependants").click()
    confirm(page, "Rerun 2 tasks of Night?", "Slow()")
    expect(page.locator("main .successor")).to_have_count(0)
    expect_status(page, "failed")
    link(page, "Recent runs").click()
    expect(page.locator("#grid thead a")).to_have_count(4)
    outcomes = page.locator("#grid tr", has_text="Bad").locator(".cell")
    expect(outcomes).to_have_class(["cell bad", "cell bad", "cell calm", "cell bad"])
    expect(outcomes.first).to_have_text(re.compile(r"\d\.\d s"))


def test_a_log_is_followed_unless_it_is_being_read(site, page):
    project, log = site.project, page.locator("#log")
    run = project.spawn("run", "--local", "--module", "flow", "Talks")
    eventually(lambda: project.has("Talks.log"))
    page.goto(f"{site.ui.url}#workflow=Talks&task=Talks")
    expect(log).to_have_text("Nothing printed yet.")
    for batch in range(2):
        project.write(f"batch-{batch}", "")
        expect(log).to_contain_text(f"line {batch}.99\n100%")
        assert log.evaluate(AT_END)
    log.evaluate("""(log) => {
        log.scrollTop = 40;
        getSelection().setBaseAndExtent(log.firstChild, 0, log.firstChild, 8);
    }""")
    project.write("batch-2", "")

    expect(log).to_contain_text("line 2.99\n100%")
    assert log.evaluate("(log) => [log.scrollTop, `${getSelection()}`]") == [40, "line 0.0"]
    assert log.text_content().count("%") == 3 and "x1b" not in log.text_content()
    button(page, "Pause").click()
    confirm(page, "Running tasks finish")
    expect(page.locator("#notes")).to_have_text("Paused: the Resume button ends that.")
    expect_status(page, "paused")
    button(page, "Resume").click()
    confirm(page, "Resume ")
    expect(page.locator("#notes")).to_be_hidden()
    run.kill()


def test_the_domain_is_paused_and_resumed(site, page):
    page.goto(f"{site.ui.url}#page=queues")
    button(page, "Pause the domain").click()
    confirm(page, "Pause the whole domain local?")
    expect(page.locator(".heading .badge")).to_have_text("paused")
    button(page, "Resume the domain").click()
    confirm(page, "Resume the whole domain local?")
    expect(page.locator(".heading .badge")).to_be_hidden()


def test_the_dashboard_outlives_its_server(site, page):
    project = site.project
    before = json.loads(project.read(".luigi-swf/endpoint.json"))
    (server,) = (
        each for each in project.survivors() if "folder_server" in " ".join(each.cmdline())
    )
    server.kill()

    assert project.run_local("Leaf", "--n", "99").returncode == 0

    assert json.loads(project.read(".luigi-swf/endpoint.json")) != before
    page.goto(site.ui.url)
    expect(page.locator("#runs")).to_contain_text("n=99")
    expect(page.locator("#problem")).to_be_hidden()
