import pytest

from tests.metrics.laws.table import TABLE
from tests.support.ranks import Ranks


@pytest.fixture(scope="package")
def three_ranks():
    ranks = Ranks(3, spawn_last=True)
    yield ranks
    ranks.stop()


@pytest.fixture(autouse=True)
def _required(request):
    """Skip here, since a skip within another process would be a failure."""
    if row := TABLE.get(getattr(request.node, "callspec", None) and request.node.callspec.params.get("name")):
        row.require()
