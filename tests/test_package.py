import subprocess
import sys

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
