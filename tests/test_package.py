import ast
import subprocess
import sys
from pathlib import Path

import pytest

import capmetrics_lightning


def test_importing_loads_nothing_heavy():
    script = "import sys, capmetrics_lightning as c; c.ptb_tokenize(['A.']); c.References; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"torch", "lightning", "numba", "wandb", "pycocoevalcap"}.intersection(loaded)


def test_type_checkers_see_exactly_the_lazy_exports():
    tree = ast.parse(Path(capmetrics_lightning.__file__).read_text())
    imports = next(node for node in tree.body if isinstance(node, ast.If)).body
    assert sorted(alias.asname for node in imports for alias in node.names) == capmetrics_lightning.__all__
    assert [
        getattr(capmetrics_lightning, name).__name__ for name in capmetrics_lightning.__all__
    ] == capmetrics_lightning.__all__


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="CIDEr"):
        _ = capmetrics_lightning.CIDEr
