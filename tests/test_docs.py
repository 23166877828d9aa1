"""The examples of each page run in order, in an empty folder, and the links between pages lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest
import wandb

from scripts.build_api_reference import PAGE as API_PAGE
from scripts.build_api_reference import page as api_page
from tests.support.requirements import lacking_downloads

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Runner(doctest.DocTestRunner):
    def report_unexpected_exception(self, out, test, example, exc_info):
        raise exc_info[1]


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))], ids=name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "recipes")
    namespace = {"__name__": page.stem}
    try:
        for kind, source in BLOCK.findall(page.read_text(encoding="utf-8")):
            with lacking_downloads():
                if kind == "python":
                    exec(compile(source, page.name, "exec"), namespace)
                else:
                    session = doctest.DocTestParser().get_doctest(source, namespace, page.name, page.name, 0)
                    assert not Runner().run(session, clear_globs=False).failed
                    namespace = session.globs
    finally:
        wandb.finish()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_reference_is_current():
    assert API_PAGE.read_text(encoding="utf-8") == api_page(), "Run: python -m scripts.build_api_reference"
