import shutil

import pytest
from playwright.sync_api import sync_playwright

from capmetrics_lightning import write_html_report
from tests.support.requirements import lacking

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        lacking("Chromium on the PATH, to open the HTML report")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def show(browser, tmp_path):
    """Write a report and open it. The test fails if the page logs anything, raises, or asks for another file."""
    page, complaints, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))

    def write_and_open(*reports, **options):
        write_html_report(path, *reports, **options)
        page.goto(path.as_uri())
        return page

    write_and_open.complaints = complaints
    yield write_and_open
    page.close()
    assert not complaints
