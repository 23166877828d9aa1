"""Photograph a report's first screen, for the README: python -m scripts.draw_report_picture notebooks/report.html

notebooks/long_captions.ipynb writes the report.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1280

if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 900})
        page.goto(Path(sys.argv[1]).resolve().as_uri())
        last = page.locator("#source").bounding_box()
        area = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 10}
        page.screenshot(path=Path(__file__).parents[1] / "docs/report.png", clip=area)
