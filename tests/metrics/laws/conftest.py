from dataclasses import replace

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


@pytest.fixture(autouse=True)
def questions_for_any_id(monkeypatch):
    """Some laws make up ids, or give none. ``caption_qa`` then asks the questions of the first clip."""
    from capmetrics_lightning import CaptionQA
    from tests.metrics.laws.table import QUESTIONS

    cases, first = CaptionQA._cases, next(iter(QUESTIONS))

    def with_known_ids(metric, batch):
        ids = [name if name in QUESTIONS else first for name in batch.ids or [first] * len(batch.captions)]
        return cases(metric, replace(batch, ids=ids))

    monkeypatch.setattr(CaptionQA, "_cases", with_known_ids)
