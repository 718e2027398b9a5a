from playwright.sync_api import expect
from ui.browsing import PHONE, expect_no_sideways_scrolling


def test_a_backfill_has_a_cell_for_each_day(project, dashboard, page):
    project.pipeline("""
        class Load(Step):
            date = luigi.DateParameter()
            def work(self):
                assert self.date.day != 2, "<img src=x onerror=alert(1)>"
    """)
    days = ("--from", "2026-01-30", "--to", "2026-02-03")
    project.cli("backfill", "--local", *days, "--module", "flow", "Load")
    page.goto(dashboard("--local").url)
    page.get_by_role("link", name="Backfill of Load").click()

    expect(page.locator("#days .day")).to_have_count(5)
    expect(page.locator("#days .mono")).to_have_text(["2026-01", "2026-02"])
    page.get_by_role("link", name="2026-02-02: failed, AssertionError: <img").click()
    expect(page.locator("aside")).to_contain_text("2026-02-02")
    page.set_viewport_size(PHONE)
    expect_no_sideways_scrolling(page)
