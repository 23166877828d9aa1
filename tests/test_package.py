import re
import subprocess
import sys
from pathlib import Path

import pytest

import capmetrics_lightning


def test_importing_loads_nothing_heavy():
    script = "import sys, capmetrics_lightning as c; c.ptb_tokenize(['A.']); c.References; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"torch", "lightning", "numba", "wandb", "pycocoevalcap"}.intersection(loaded)


def test_every_export_is_found_under_its_own_name():
    assert [
        getattr(capmetrics_lightning, name).__name__ for name in capmetrics_lightning.__all__
    ] == capmetrics_lightning.__all__


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="CIDEr"):
        _ = capmetrics_lightning.CIDEr


def test_no_message_or_page_installs_the_package_by_a_name_that_is_not_on_pypi():
    root = Path(__file__).parents[1]
    files = [*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("notebooks/*.ipynb")]
    files += [*root.glob("capmetrics_lightning/**/*.py"), *root.glob("recipes/**/*.py")]
    by_name = re.compile(r"pip install \W*capmetrics")
    assert [file.name for file in files if by_name.search(file.read_text(encoding="utf-8"))] == []
