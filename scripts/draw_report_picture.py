"""Photograph the report that a notebook writes, for the README: python -m scripts.draw_report_picture REPORT.html"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 745})
        page.goto(Path(sys.argv[1]).resolve().as_uri())
        page.screenshot(path=Path(__file__).parents[1] / "docs/report.png")
