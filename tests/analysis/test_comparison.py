import numpy as np
import pytest
import scipy.stats

from capmetrics_lightning import BLEU, CIDErD, compare, evaluate
from tests.analysis.numbers import Mean, MeanOfPositives, Ratio, Whole, matches_and_lengths, report_of
from tests.support.samples import make_samples, predictions_and_references

PREDICTIONS, REFERENCES = predictions_and_references(make_samples(60))
few_clips = pytest.mark.filterwarnings("ignore:Bootstrap intervals of fewer")


@few_clips
def test_the_p_value_of_a_pooled_score_agrees_with_scipys_exact_test():
    generator = np.random.default_rng(3)
    rows = np.concatenate([matches_and_lengths(generator, 11, rate) for rate in (0.35, 0.5)])

    def gap(first, second):
        (matches_a, length_a), (matches_b, length_b) = rows[first].sum(0), rows[second].sum(0)
        return matches_b / length_b - matches_a / length_a

    exact = scipy.stats.permutation_test([np.arange(11), np.arange(11, 22)], gap, permutation_type="samples")
    ours = compare(report_of(rows[:11], Ratio), report_of(rows[11:], Ratio), resamples=100_000)["ratio"]
    assert ours.difference == pytest.approx(exact.statistic)
    assert ours.p_value == pytest.approx(exact.pvalue, abs=0.005)


def test_ties_count_as_in_the_sign_test():
    a, b = [0.1] * 60, [0.8] * 8 + [-0.6] * 2 + [0.1] * 50
    found = compare(report_of(a), report_of(b), resamples=50_000)["mean"]
    assert found.p_value == pytest.approx(2 * (1 + 10 + 45) / 2**10, abs=0.005)


def test_the_interval_is_paired_as_scipys():
    generator = np.random.default_rng(0)
    a = generator.exponential(size=200)
    b = a + generator.normal(0.01, 0.1, size=200)
    theirs = scipy.stats.bootstrap([b - a], np.mean, n_resamples=20_000, method="percentile", random_state=0)
    ours = compare(report_of(a), report_of(b), resamples=20_000)["mean"]
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.07 * theirs.standard_error)


def test_equal_systems_differ_in_5_of_100_tests():
    generator = np.random.default_rng(2)
    found = [
        compare(*(report_of(matches_and_lengths(generator, 100), Ratio) for _ in "ab"), seed=seed)["ratio"]
        for seed in range(400)
    ]
    assert np.mean([one.p_value <= 0.05 for one in found]) == pytest.approx(0.05, abs=0.03)
    assert np.mean([one.low <= 0 <= one.high for one in found]) == pytest.approx(0.95, abs=0.03)


@pytest.mark.filterwarnings("error")
def test_a_run_does_not_differ_from_itself():
    report = evaluate(PREDICTIONS, REFERENCES, ["bleu", "rouge_l", "cider_d"])
    table = compare(report, report)
    assert list(table) == list(report.corpus)
    for key, found in table.items():
        assert (found.difference, found.low, found.high, found.p_value) == pytest.approx((0, 0, 0, 1), abs=1e-14)
        assert found.a == pytest.approx(report.corpus[key])


def test_different_clips_fail_unless_intersected():
    a, b = report_of(range(61)), report_of(range(1, 61))
    with pytest.raises(ValueError, match=r"1 only in the first \('60'\).*intersect=True"):
        compare(a, b)
    with pytest.warns(UserWarning, match="different clips|clips is 61 against 60"):
        found = compare(a, b, intersect=True)["mean"]
    assert (found.a, found.b, found.clips) == (29.5, 30.5, 60)
    with pytest.raises(ValueError, match="none in common"):
        compare(a, report_of([1], ids=["x"]), intersect=True)


def test_a_metric_that_skipped_clips_is_compared_on_the_rest():
    a, b = (report_of([first] + [rest] * 60, Mean, MeanOfPositives) for first, rest in ((-1, 1), (9, 2)))
    with pytest.warns(UserWarning, match="positives is compared on the 60 clips.*leaves out 1: '0'"):
        table = compare(a, b)
    assert (table["positives"].difference, table["positives"].clips, table["mean"].clips) == (1, 60, 61)


@pytest.mark.parametrize(
    ("references", "metrics", "message"),
    [
        (REFERENCES, [CIDErD(sigma=3)], "sigma of cider_d is 6.0 against 3.0"),
        (REFERENCES, ["cider_d", "rouge_l"], "only the second has rouge_l"),
        ({clip: texts[:1] for clip, texts in REFERENCES.items()}, ["cider_d"], "references is '.*' against"),
    ],
)
def test_a_difference_of_signatures_is_named(references, metrics, message):
    with pytest.warns(UserWarning, match=message):
        table = compare(evaluate(PREDICTIONS, REFERENCES, ["cider_d"]), evaluate(PREDICTIONS, references, metrics))
    assert list(table) == ["cider_d"]
    assert "signatures differ" in repr(table)


def test_unlike_statistics_are_never_mixed():
    a, b = (evaluate(PREDICTIONS, REFERENCES, BLEU(max_order=order)) for order in (2, 4))
    with pytest.warns(UserWarning, match="max_order of bleu"):
        table = compare(a, b)
    assert (list(table), list(table.left_out)) == ([], list(b.corpus))
    with pytest.raises(ValueError, match="share no metric"):
        compare(a, evaluate(PREDICTIONS, REFERENCES, "rouge_l"))


def test_scores_that_cannot_be_tested_get_no_p_value():
    whole, undefined = report_of(range(60), Mean, Whole), report_of([[0, 0]] * 60, Ratio)
    assert list(compare(whole, whole).left_out) == ["whole"]
    assert list(compare(undefined, undefined).left_out) == ["ratio"]
