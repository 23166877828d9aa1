"""The examples of each page run in order, in an empty folder, and the links between pages lead somewhere."""

import doctest
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import wandb
from torch.utils.data import DataLoader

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


def test_every_page_that_the_code_or_a_notebook_names_is_there():
    folders = ("benchmarks", "capmetrics_lightning", "recipes", "scripts", "tests")
    files = [*ROOT.glob("notebooks/*.ipynb"), *(path for folder in folders for path in (ROOT / folder).rglob("*.py"))]
    named = {page for path in files for page in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_s_first_example_scores_a_training_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, captions = {}, ["a dog runs on the grass", "two cats sleep in beds"]
    exec(BLOCK.search(PAGES[0].read_text(encoding="utf-8"))[2], example)
    Path("annotations.json").write_text(json.dumps({"v0": captions[:1], "v1": captions[1:]}))

    class Oracle(example["Captioner"]):
        model = SimpleNamespace(generate=lambda pixels: pixels)

        def training_step(self, batch, batch_idx):
            return None

        def configure_optimizers(self):
            return None

    captioner = Oracle()
    clips = DataLoader([{"video_id": f"v{row}", "pixel_values": torch.tensor([row])} for row in range(2)], batch_size=2)
    example["train"](captioner, lambda rows: [captions[row[0]] for row in rows], clips, clips)
    assert captioner.trainer.checkpoint_callback.best_model_score == pytest.approx(10)
