"""A device that is nearly full costs time, or one metric's score, and never the run."""

import math

import pytest
import torch

from capmetrics_lightning import CaptionEvaluator, CaptionMetric, CaptionScorer, Measured, MetricReward, WithheldWarning
from capmetrics_lightning.scoring.registry import metric_class
from tests.callbacks.scripted import SAMPLES, Scripted, loader, make_trainer
from tests.metrics.laws.table import TABLE, assert_same_scores, make, whole
from tests.support.samples import arguments, make_samples

CAPTIONS = {"a": "one", "b": "two words", "c": "huge", "d": "and three words"}
WITH_MODELS = [name for name, row in TABLE.items() if row.tolerance == 1e-5]


class Words(CaptionMetric):
    """Has room for two captions, and none for one that is huge."""

    registry_name = "words"
    needs_references = False

    def measure(self, batch):
        if len(batch.captions) > 2:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        if "huge" in batch.captions:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return Measured(torch.tensor([[len(caption.split())] for caption in batch.captions]))


@pytest.mark.parametrize("name", WITH_MODELS)
def test_smaller_parts_give_the_same_report(name, monkeypatch):
    expected, metric, sizes = whole(name), make(name), []

    def measure(batch, measure=metric.measure):
        sizes.append(len(batch.captions))
        if len(batch.captions) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return measure(batch)

    monkeypatch.setattr(metric, "measure", measure)
    assert_same_scores(name, metric.evaluate(**arguments(make_samples(), metric_class(name))), expected)
    assert sizes[:3] == [11, 5, 2]


def test_a_reward_is_measured_in_parts():
    assert MetricReward(Words())([["a", "a b", "a b c"], ["", "a", "b"]], [1, 2]).tolist() == [[1, 2, 3], [0, 1, 1]]


@pytest.mark.parametrize("step", ["measure", "_statistics"])
def test_a_reward_that_does_not_fit_at_all_uses_the_cpu(step):
    class OnlyOnTheHost(Words):
        device = work_device = torch.device("cpu")

        def to(self, device):
            vars(self)["device"] = device

    def on_the_host(self, given):
        if self.device.type != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return getattr(Words, step)(self, given)

    setattr(OnlyOnTheHost, step, on_the_host)
    with pytest.warns(UserWarning, match="does not fit on its device"):
        assert MetricReward(OnlyOnTheHost()).to("meta")([["a", "a b", "a b c"]], [1]).tolist() == [[1, 2, 3]]


def test_training_goes_on_without_a_metric_that_does_not_fit(tmp_path):
    evaluator = CaptionEvaluator(metrics=[Words(), "rouge_l"])
    trainer = make_trainer(tmp_path, evaluator, max_epochs=2)
    with pytest.warns(WithheldWarning, match="words is withheld.*memory"):
        trainer.fit(Scripted(), loader(), loader([*SAMPLES[:-1], {**SAMPLES[-1], "captions": "huge"}]))
    assert trainer.current_epoch == 2
    assert (list(evaluator.last_report.corpus), list(evaluator.last_report.withheld)) == (["rouge_l"], ["words"])


class FullAtTheEnd(Words):
    registry_name = "late"

    def _statistics(self, records):
        if torch.distributed.get_rank():
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super()._statistics(records)

    def measure(self, batch):
        return Measured(torch.ones(len(batch.captions), 1))


def score_a_half(rank):
    ids = list(CAPTIONS)[rank::2]
    scorer, bare = CaptionScorer(metrics=[Words(), FullAtTheEnd(), "length"]), Words()
    for target in (scorer, bare):
        target.update([CAPTIONS[name] for name in ids], ids=ids)
    report = scorer.report()
    return report.corpus, list(report.withheld), math.isnan(bare.compute())


def test_all_ranks_withhold_what_one_has_no_room_for(two_ranks):
    assert two_ranks.run(score_a_half) == [({"length": 7 / 4}, ["words", "late"], True)] * 2
