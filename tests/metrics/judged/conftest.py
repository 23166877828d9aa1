import pytest

from capmetrics_lightning import Judge
from capmetrics_lightning.judge import traffic
from tests.support.judges import Server


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(traffic, "FIRST_DELAY", 0.002)


@pytest.fixture
def server():
    server = Server()
    yield server
    server.die()


@pytest.fixture
def judge(server, tmp_path):
    """Makes judges of the test's server that share one cache."""
    return lambda model="m", **options: Judge(model, **{"base_url": server.url, "cache_dir": tmp_path / "j", **options})
