"""What ranks send to one another, and how they share the counting."""

import pytest
import torch

from capmetrics_lightning import CIDErD, References
from capmetrics_lightning.metrics import gathering
from capmetrics_lightning.metrics.lexical import cider
from capmetrics_lightning.metrics.registry import DEFAULT_METRICS, make_metrics
from tests.support.datasets import msrvtt_test

CAPTIONS = {f"clip{number}": f"a dog number {number} runs" for number in range(7)}
REFERENCES = {name: [caption, f"puppy {name} is running"] for name, caption in CAPTIONS.items()}


@pytest.mark.parametrize("options", [{}, {"compute_on_cpu": True}], ids=["left on the CPU", "compute_on_cpu"])
@pytest.mark.parametrize("name", ["bleu", "cider_d"])
def test_a_backend_gets_tensors_only_on_a_device_that_it_serves(monkeypatch, name, options):
    # meta stands in for the GPU of NCCL. What is sent there is kept aside, since meta holds no values.
    sent, devices = [], set()

    def upload(tensor, device):
        sent.append(tensor)
        return tensor.to(device)

    def gather(tensor, group):
        devices.add(tensor.device.type)
        return [sent[-1]]

    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: "meta:nccl")
    monkeypatch.setattr(gathering, "upload", upload)
    monkeypatch.setattr(gathering, "gather_all_tensors", gather)
    kind = type(make_metrics([name])[0])
    metric = kind(distributed_available_fn=lambda: True, **options)
    metric.update(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS))
    assert metric.report().corpus == kind().evaluate(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS)).corpus
    assert devices == {"meta"}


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
