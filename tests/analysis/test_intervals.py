import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from pycocoevalcap.bleu.bleu import Bleu

from capmetrics_lightning import BLEU, Report, RougeL, WithheldWarning, compare, confidence_intervals, evaluate
from capmetrics_lightning.scoring.report import merge_reports
from tests.analysis.numbers import Mean, MeanOfPositives, Ratio, Whole, matches_and_lengths, report_of
from tests.support.samples import make_samples, predictions_and_references

SKEWED = np.random.default_rng(0).exponential(size=200)


def bounds(interval):
    return interval.low, interval.high


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_a_mean_agrees_with_scipy(confidence):
    ours = confidence_intervals(report_of(SKEWED), confidence=confidence, resamples=20_000)["mean"]
    theirs = scipy.stats.bootstrap(
        [SKEWED], np.mean, confidence_level=confidence, n_resamples=20_000, method="percentile", random_state=0
    )
    assert bounds(ours) == pytest.approx(theirs.confidence_interval, abs=0.07 * theirs.standard_error)
    assert (ours.score, ours.clips) == (pytest.approx(SKEWED.mean()), 200)


def test_bleu_agrees_with_scipy_resampling_pycocoevalcap():
    predictions, references = predictions_and_references(make_samples(50))
    ids = list(predictions)

    def bleu_2(drawn):
        gts = {number: references[ids[clip]] for number, clip in enumerate(drawn)}
        res = {number: [predictions[ids[clip]]] for number, clip in enumerate(drawn)}
        return Bleu(2).compute_score(gts, res, verbose=0)[0][1]

    theirs = scipy.stats.bootstrap(
        [np.arange(50)], bleu_2, confidence_level=0.8, n_resamples=300, method="percentile", random_state=0
    )
    report = evaluate(predictions, references, BLEU(tokenizer="none"))
    ours = confidence_intervals(report, confidence=0.8, resamples=10_000)["bleu_2"]
    assert bounds(ours) == pytest.approx(theirs.confidence_interval, abs=0.25 * theirs.standard_error)


@pytest.mark.parametrize(
    ("kind", "draw", "truth"),
    [
        (Mean, lambda generator: generator.exponential(size=200), 1),
        (Ratio, lambda generator: matches_and_lengths(generator, 200), 0.4),
    ],
)
def test_95_of_100_intervals_cover_the_truth(kind, draw, truth):
    generator = np.random.default_rng(1)
    found = [confidence_intervals(report_of(draw(generator), kind), seed=seed) for seed in range(400)]
    covered = [table[kind.registry_name].low <= truth <= table[kind.registry_name].high for table in found]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_the_seed_alone_decides_and_global_random_state_is_untouched(tmp_path):
    report = evaluate(*predictions_and_references(make_samples(60)), ["bleu", "cider_d"])
    report.save(tmp_path / "report.json")

    def states():
        return random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()

    before, first = states(), confidence_intervals(report)
    assert states() == before
    assert confidence_intervals(Report.load(tmp_path / "report.json")) == first
    assert confidence_intervals(report, seed=1) != first
    alone = evaluate(*predictions_and_references(make_samples(60)[::-1]), ["cider_d"])
    assert confidence_intervals(alone)["cider_d"] == first["cider_d"]


def test_memory_does_not_grow_with_clips_times_resamples():
    report = report_of(np.arange(10_000))
    tracemalloc.start()
    confidence_intervals(report, resamples=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 2000 * 8 / 10


def test_each_metric_resamples_its_own_clips():
    table = confidence_intervals(report_of([2] * 60 + [-2] * 60, Mean, MeanOfPositives))
    assert vars(table["positives"]) == {"score": 2, "low": 2, "high": 2, "clips": 60}
    assert table["mean"].clips == 120


def test_a_score_of_the_whole_set_is_left_out_visibly(tmp_path):
    report_of(SKEWED, Mean, Whole).save(tmp_path / "report.json")
    table = confidence_intervals(Report.load(tmp_path / "report.json"))
    assert (list(table), list(table.left_out)) == (["mean"], ["whole"])
    assert "whole is left out" in repr(table)
    assert "whole is left out" in table._repr_html_()
    assert table.to_pandas().loc["mean", "clips"] == 200


def test_a_score_that_is_not_finite_in_some_resamples_is_left_out():
    table = confidence_intervals(report_of([[1, 1]] + [[0, 0]] * 59, Ratio))
    assert not table
    assert "not a finite number" in table.left_out["ratio"]


def test_a_subclass_under_its_parents_name_keeps_its_own_reduction():
    class SquaredRouge(RougeL):
        @staticmethod
        def reduce(totals, count):
            return (totals / count) ** 2

    samples = predictions_and_references(make_samples(60))
    plain, squared = (confidence_intervals(evaluate(*samples, kind()))["rouge_l"] for kind in (RougeL, SquaredRouge))
    assert bounds(squared) == pytest.approx(np.square(bounds(plain)), rel=1e-4)


def test_an_unknown_reduction_costs_only_its_own_interval():
    report = merge_reports([report_of([[1, 2], [1, 3]] * 25, Ratio), report_of([1] * 50, Mean)])
    report.statistics["ratio"] = replace(report.statistics["ratio"], reduction="elsewhere.Ratio")
    intervals = confidence_intervals(report)
    assert {key: bounds(interval) for key, interval in intervals.items()} == {"mean": pytest.approx((1, 1))}
    assert "Import or define the metric's class" in intervals.left_out["ratio"]


def test_a_changed_reduction_fails():
    report = report_of([[1, 2], [1, 3]], Ratio)
    report.statistics["ratio"] = replace(report.statistics["ratio"], reduction="CaptionMetric")
    with pytest.raises(ValueError, match="does not turn the statistics"):
        confidence_intervals(report)


def test_a_reduction_that_needs_its_instance_fails():
    class Scaled(Mean):
        def reduce(self, totals, count):
            return len(self.name) * totals / count

    with pytest.raises(ValueError, match="must be a static method"):
        confidence_intervals(report_of(SKEWED, Scaled))


def test_few_clips_have_no_interval_and_still_an_exact_test():
    a, b = report_of(range(49)), report_of(range(1, 50))
    with pytest.warns(WithheldWarning, match="too narrow, so there are none. The number of clips is 49"):
        interval, difference = confidence_intervals(a)["mean"], compare(a, b)["mean"]
    assert np.isnan([bounds(interval), bounds(difference)]).all()
    assert (interval.score, difference.difference, difference.p_value) == (24, 1, 1 / 1001)


@pytest.mark.parametrize("options", [{"confidence": 95}, {"resamples": 10}, {"seed": None}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        confidence_intervals(report_of(SKEWED), **options)
