"""The notebooks run, and are kept with their outputs. To renew those: python -m tests.test_notebooks [NAME ...]"""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.spacy_models import require_pipeline

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def executed(path, scratch):
    shutil.copytree(ROOT / "recipes", scratch / "recipes")
    (scratch / "notebooks").mkdir()
    resources = {"metadata": {"path": scratch / "notebooks"}}
    return NotebookClient(nbformat.read(path, 4), timeout=900, record_timing=False, resources=resources).execute()


def outputs(notebook):
    return [output for cell in notebook.cells if cell.cell_type == "code" for output in cell.outputs]


def has_a_plot(notebook):
    return any("image/png" in output.get("data", {}) for output in outputs(notebook))


@every_notebook
def test_it_is_kept_as_run_from_top_to_bottom_with_a_plot_and_no_warning(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert has_a_plot(notebook)
    assert [output for output in outputs(notebook) if output.get("name") == "stderr"] == []


@pytest.mark.slow
@pytest.mark.timeout(1800)
@every_notebook
def test_it_runs(path, tmp_path):
    require_pipeline()
    assert has_a_plot(executed(path, tmp_path))


if __name__ == "__main__":
    for path in NOTEBOOKS:
        if path.stem in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                nbformat.write(executed(path, Path(scratch)), path)
