from functools import cache

import pytest

from capmetrics_lightning.metrics import registry


@pytest.fixture(autouse=True)
def _one_scan_for_plugins(monkeypatch):
    """Each analysis of an unregistered metric would read every installed package's metadata, and some tests do 400."""
    monkeypatch.setattr(registry, "entry_points", cache(registry.entry_points))
