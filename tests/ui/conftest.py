import os
import re
import shutil
from functools import partial

import pytest
from ui.browsing import start_dashboard

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def dashboard(project):
    """Start `luigi-swf ui FLAGS`."""
    return partial(start_dashboard, project)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A page that must raise nothing, keep to its policy and stay on this machine."""
    context = browser.new_context(viewport={"width": 1400, "height": 800})
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    local = re.compile(r"http://(127\.0\.0\.1|localhost):")
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: local.match(request.url) or faults.append(request.url))
    yield page
    context.close()
    assert not faults
