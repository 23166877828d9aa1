"""The counting metrics under what a training job does to them."""

import gc
import tracemalloc

import pytest
import torch

from capmetrics_lightning import METEOR, METEOR2005, References
from capmetrics_lightning.scoring.names import DEFAULT_METRICS
from capmetrics_lightning.scoring.registry import make_metrics


@pytest.mark.parametrize("name", DEFAULT_METRICS)
def test_update_inside_a_compiled_step(name):
    [metric], references = make_metrics([name]), [["a man rides a bike"], ["two cats sleep here"]]

    @torch.compile(backend="eager")
    def step(logits):
        metric.update([clip[0] for clip in references], references)
        return logits * 2

    assert step(torch.ones(1)).item() == 2
    assert list(metric.report().corpus.values())[-1] == pytest.approx(10 if name == "cider_d" else 1)


def test_subsets_that_change_each_epoch_take_no_more_memory():
    references = References({clip: [f"word{clip} and w{clip + k} go by" for k in range(20)] for clip in range(200)})

    def epochs(starts):
        for start in starts:
            for metric in make_metrics(DEFAULT_METRICS):
                metric.evaluate(["a word"] * 100, references, ids=range(start, start + 100))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    epochs([0, 100])
    tracemalloc.start()
    try:
        settled = epochs(range(1, 11))
        growth = epochs(range(11, 21)) - settled
    finally:
        tracemalloc.stop()
    assert growth < settled / 10


@pytest.mark.filterwarnings("ignore:Some captions repeat")
def test_a_loop_of_100000_characters_is_aligned_exactly():
    # All 400 words of the reference match, in one chunk, among 20,000 of the caption.
    reference = [f"w{number:03}" for number in range(400)]
    caption, precision = " ".join(reference * 50), 400 / 20_000
    expected = {
        METEOR: 1 / (0.15 / precision + 0.85) * (1 - 0.6 * (1 / 400) ** 0.2),
        METEOR2005: 10 * precision / (1 + 9 * precision) * (1 - 0.5 * (1 / 400) ** 3),
    }
    for kind, score in expected.items():
        [found] = kind().score([caption], [[" ".join(reference)]]).values()
        assert found.item() == pytest.approx(score, abs=1e-12)
