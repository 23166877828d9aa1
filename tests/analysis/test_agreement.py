import math
import random

import numpy as np
import pytest
from scipy import stats

from capmetrics_lightning import CLIPScore, HumanJudgments, evaluate, human_agreement
from tests.support.samples import make_samples, predictions_and_references
from tests.support.tiny_clip import TINY_CLIP

REFERENCES = predictions_and_references(make_samples())[1]
SYSTEMS = {f"system {seed}": predictions_and_references(make_samples(seed=seed))[0] for seed in range(4)}
RECORDS = [
    {"id": clip, "caption": caption, "system": system, "ratings": random.Random(system + clip).choices(range(5), k=3)}
    for system, captions in SYSTEMS.items()
    for clip, caption in captions.items()
]
RATINGS = np.array([record["ratings"] for record in RECORDS])
JUDGMENTS = HumanJudgments(RECORDS, REFERENCES)


def scores_of(metric, key, references=REFERENCES):
    reports = [evaluate(captions, references, metric) for captions in SYSTEMS.values()]
    return np.array([report.samples[key][clip] for report in reports for clip in REFERENCES])


def taus(scores, ratings):
    return [stats.kendalltau(scores, ratings, variant=variant).statistic for variant in "bc"]


def test_the_three_ways_to_treat_raters():
    scores = scores_of("rouge_l", "rouge_l")
    expected = {
        None: taus(scores.repeat(3), RATINGS.ravel()),
        "each": np.mean([taus(scores, ratings) for ratings in RATINGS.T], axis=0),
        "mean": taus(scores, RATINGS.mean(axis=1)),
    }
    for raters, figures in expected.items():
        row = human_agreement(JUDGMENTS, "rouge_l", raters=raters)["rouge_l"]
        assert [row.tau_b, row.tau_c] == pytest.approx(figures)
        assert row.accuracy is None


def test_pearson_and_the_average_precision_of_low_scores():
    rated = {"a": 0, "a b": 1, "c d": 0, "a b c": 1, "a b c d": 0}
    records = [{"id": 1, "caption": caption, "rating": rating} for caption, rating in rated.items()]
    row = human_agreement(HumanJudgments(records), "length")["length"]
    assert row.pearson == pytest.approx(stats.pearsonr([1, 2, 2, 3, 4], list(rated.values())).statistic)
    assert row.average_precision == pytest.approx((1 / 1 + 2 / 3 + 3 / 5) / 3)
    assert human_agreement(JUDGMENTS, "length")["length"].average_precision is None


def test_systems_are_compared_by_their_corpus_scores():
    corpus = [evaluate(captions, REFERENCES, "bleu").corpus["bleu_2"] for captions in SYSTEMS.values()]
    expected = stats.pearsonr(corpus, RATINGS.reshape(4, -1).mean(axis=1)).statistic
    assert human_agreement(JUDGMENTS, "bleu")["bleu_2"].system_pearson == pytest.approx(expected)
    uneven = human_agreement(HumanJudgments(RECORDS[1:], REFERENCES), "bleu")
    assert "not rated on the same clips" in repr(uneven)
    two = human_agreement(HumanJudgments(RECORDS[:22], REFERENCES), "bleu")
    assert two["bleu_2"].system_pearson is None
    assert "needs 3 or more systems" in repr(two)


def test_fewer_references():
    first_two = {clip: texts[:2] for clip, texts in REFERENCES.items()}
    table = human_agreement(JUDGMENTS, "rouge_l", max_references=2, raters="mean")
    assert table["rouge_l"].tau_b == pytest.approx(taus(scores_of("rouge_l", "rouge_l", first_two), RATINGS.sum(1))[0])
    assert "have fewer than 2 references" in repr(table)


def test_pairs_by_category_with_ties_counting_half():
    pairs = [("a dog", "cats", "easy"), ("a dog runs", "a dog", "easy"), ("a", "a dog", "hard"), ("x", "y", "hard")]
    records = [{"id": 1, "better": better, "worse": worse, "category": kind} for better, worse, kind in pairs]
    table = human_agreement(HumanJudgments(records, {1: ["a dog runs"]}), "rouge_l")
    expected = {"accuracy": 0.625, "ties": 0.25, "accuracy easy": 1, "accuracy hard": 0.25}
    assert table.to_pandas().loc["rouge_l"].to_dict() == expected
    assert "1 of 6 distinct captions are among their own references" in repr(table)


def test_a_metric_for_which_lower_is_better_is_negated_and_a_constant_one_is_undefined():
    records = [
        {"id": 1, "caption": "a man is with a", "rating": 1},
        {"id": 1, "caption": "a man is in bed", "rating": 5},
    ]
    table = human_agreement(HumanJudgments(records), ["dangling_endings", "length"])
    assert table["dangling_endings"].tau_b == 1
    assert math.isnan(table["length"].tau_b)
    assert "were negated" in repr(table)
    assert "length is undefined" in repr(table)


@pytest.mark.filterwarnings("ignore:.*skips")
def test_clips_that_a_metric_skips_are_left_out(tmp_path):
    videos = {sample["ids"]: sample["videos"] for sample in make_samples()}
    lost = next(iter(videos))
    metric = CLIPScore(TINY_CLIP, skip_unreadable=True)
    table = human_agreement(JUDGMENTS, metric, videos={**videos, lost: tmp_path / "gone.mp4"})
    rest = HumanJudgments([record for record in RECORDS if record["id"] != lost])
    assert table[metric.name].cells() == pytest.approx(
        human_agreement(rest, metric, videos=videos)[metric.name].cells()
    )
    assert "has no score for 4 captions" in repr(table)


def test_mistakes_are_explained():
    single = [{"id": 1, "caption": "a", "rating": 1}]
    for records, options, message in (
        (single, {}, "bleu needs references.*none for '1'"),
        (single, {"raters": "each"}, "needs to know who gave each rating"),
        ([{**single[0], "rater": "kim"}], {"raters": "each"}, "All ratings of rater 'kim' are equal"),
        (single, {"raters": "all"}, "raters must be"),
        (single, {"max_references": 0}, "max_references must be"),
        ([{"id": 1, "better": "a", "worse": "b"}], {"raters": "mean"}, "have no raters"),
    ):
        with pytest.raises(ValueError, match=message):
            human_agreement(HumanJudgments(records), **options)


def test_two_infinite_scores_tie():
    def score(caption) -> float:
        return -math.inf if "zebra" in caption else len(caption)

    records = [{"id": 1, "better": "a zebra", "worse": "zebras"}, {"id": 1, "better": "a dog", "worse": "a"}]
    row = human_agreement(HumanJudgments(records), [score])["score"]
    assert (row.accuracy, row.ties) == (0.75, 0.5)
