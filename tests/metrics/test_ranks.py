"""What ranks send to one another, and how they share the counting."""

from unittest import mock

import pytest
import torch

from capmetrics_lightning import CIDErD, References, RougeL, clear_caches
from capmetrics_lightning.metrics.lexical import cider
from capmetrics_lightning.scoring.names import DEFAULT_METRICS
from capmetrics_lightning.scoring.registry import make_metrics, metric_class
from tests.support.datasets import msrvtt_test

CAPTIONS = {f"clip{number}": f"a dog number {number} runs" for number in range(7)}
REFERENCES = {name: [caption, f"puppy {name} is running"] for name, caption in CAPTIONS.items()}


@pytest.mark.parametrize("options", [{}, {"compute_on_cpu": True}], ids=["left on the CPU", "compute_on_cpu"])
@pytest.mark.parametrize("name", ["bleu", "cider_d"])
def test_a_backend_gets_tensors_only_on_a_device_that_it_serves(monkeypatch, name, options):
    # meta stands in for the GPU of NCCL. It holds no values, so the exchange ends at its first message.
    def all_gather(received, own, group):
        raise ConnectionError({tensor.device.type for tensor in (*received, own)})

    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: "meta:nccl")
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda group: 2)
    monkeypatch.setattr(torch.distributed, "all_gather", all_gather)
    metric = metric_class(name)(distributed_available_fn=lambda: True, **options)
    metric.update(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS))
    with pytest.raises(ConnectionError, match=r"^\{'meta'\}$"):
        metric.compute()


class Tallied(RougeL):
    def __init__(self):
        super().__init__()
        self.add_state("tally", torch.tensor(0), dist_reduce_fx="sum")


def tally_and_clips(rank):
    metric, ids = Tallied(), list(CAPTIONS)[: 2 * rank]
    metric.tally += rank + 1
    metric.update([CAPTIONS[name] for name in ids], REFERENCES, ids=ids)
    with metric.sync_context():
        tally = metric.tally.item()
    return tally, metric.report().counts["scored"]


def test_a_state_that_a_subclass_adds_is_gathered_too(three_ranks):
    assert three_ranks.run(tally_and_clips) == [(1 + 2 + 3, 4)] * 3


def clips_scored_here(rank):
    scored = []
    with pytest.MonkeyPatch.context() as patch:
        pair_cosines = cider.pair_cosines
        patch.setattr(cider, "pair_cosines", lambda *given: scored.append(len(given[2])) or pair_cosines(*given))
        metric, ids = CIDErD(), list(CAPTIONS)[rank::3]
        metric.update([CAPTIONS[name] for name in ids], REFERENCES, ids=ids)
        return metric.compute().item(), sum(scored)


def test_each_rank_scores_its_share_for_cider(three_ranks):
    alone = CIDErD().evaluate(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS)).corpus["cider_d"]
    assert three_ranks.run(clips_scored_here) == [(alone, 2), (alone, 2), (alone, 3)]


def test_references_travel_once(data):
    predictions, references = msrvtt_test(data)
    references, size = References(references), 0
    for metric in make_metrics(DEFAULT_METRICS):
        metric.update(list(predictions.values()), references, ids=list(predictions))
        size += sum(chunk.nbytes for chunks in metric.metric_state.values() for chunk in chunks)
    assert size < 9e6


def fail_where_the_cache_is_cold(rank):
    def compute():
        metric = CIDErD()
        metric.update(list(CAPTIONS.values())[rank::2], REFERENCES, ids=list(CAPTIONS)[rank::2])
        return metric.compute().item()

    before = compute()
    if rank:
        clear_caches()
    with mock.patch.object(CIDErD, "_weigh", side_effect=UserWarning("cold")), pytest.raises(Exception, match="cold"):
        compute()
    return compute() == before


def test_ranks_stay_in_step_if_only_the_one_with_a_cold_cache_fails(two_ranks):
    assert two_ranks.run(fail_where_the_cache_is_cold) == [True, True]
