"""What the browser tests share."""

import re
from types import SimpleNamespace
from urllib.parse import urlencode

from harness import eventually
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 760}


def start_dashboard(project, *flags, **env):
    process = project.spawn("ui", *flags, **env)
    pattern = r"((http://127\.0\.0\.1:(\d+)/)\?token=(\S+))\n"
    url, base, port, token = eventually(lambda: re.search(pattern, process.output())).groups()
    return SimpleNamespace(process=process, url=url, base=base, port=int(port), token=token)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def confirm(page, *texts):
    for text in texts:
        expect(page.locator("dialog[open]")).to_contain_text(text)
    page.locator("dialog .primary").click()


def expect_status(page, status):
    expect(page.locator("#heading .badge")).to_have_text(status)


def expect_no_sideways_scrolling(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def fragment(execution, **fields):
    return f"#{urlencode({'workflow': execution.workflowId, 'run': execution.runId} | fields)}"


def mail_link(ui, execution, **fields):
    return ui.base + fragment(execution, **fields)
