"""Photograph one clip of a report, for the README: python -m scripts.draw_report_picture notebooks/report.html

notebooks/long_captions.ipynb writes the report.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

CLIP = "kitchen"

if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.goto(Path(sys.argv[1]).resolve().as_uri())
        page.locator("#search").fill(CLIP)
        page.locator("#clips tbody tr").nth(1).wait_for(state="detached")
        page.locator("#clips summary").click()
        table = page.locator("#clips")
        table.scroll_into_view_if_needed()
        # The picture ends with the explanation of the first run's caption.
        area, last = table.bounding_box(), table.locator("details p").nth(1).bounding_box()
        area["height"] = last["y"] + last["height"] - area["y"]
        page.screenshot(path=Path(__file__).parents[1] / "docs/report.png", clip=area)
