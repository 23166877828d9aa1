"""ROUGE-N against the rouge-score package; ROUGE-W and ROUGE-S against the examples and definitions of Lin (2004)."""

import math
from collections import Counter
from itertools import combinations
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from capmetrics_lightning import RougeN, RougeS, RougeW, evaluate

sentences = st.lists(st.sampled_from("aabcd"), max_size=10).map(" ".join)
corpora = st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), min_size=1, max_size=4)
measures = st.sampled_from(["f", "precision", "recall"])


def assert_best_reference_counts(metric, items, pair_score):
    captions, references = map(list, zip(*items, strict=True))
    # A clip with only blank references is skipped.
    expected = [max(pair_score(caption, text) for text in clip) if any(clip) else math.nan for caption, clip in items]
    assert metric.score(captions, references)[metric.name].tolist() == pytest.approx(expected, abs=1e-12, nan_ok=True)


def outside_score(kind, measure):
    scorer = RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=str.split))
    field = "fmeasure" if measure == "f" else measure
    return lambda caption, reference: getattr(scorer.score(reference, caption)[kind], field)


@given(corpora, st.integers(1, 6), measures)
def test_rouge_n_equals_rouge_score(items, n, measure):
    assert_best_reference_counts(RougeN(n=n, measure=measure), items, outside_score(f"rouge{n}", measure))


@given(corpora, measures)
def test_rouge_w_without_weighting_is_the_lcs_of_rouge_score(items, measure):
    assert_best_reference_counts(RougeW(exponent=1, measure=measure), items, outside_score("rougeL", measure))


def test_rouge_w_of_the_paper():
    scores = RougeW(exponent=2).score(["A B C D H I K", "A H B K C I D"], [["A B C D E F G"]] * 2)
    assert scores["rouge_w"].tolist() == pytest.approx([0.571, 0.286], abs=5e-4)


def test_rouge_w_by_hand():
    # Runs of 2 and 3 words, in sentences of 6 and 7.
    common = (2**1.2 + 3**1.2) ** (1 / 1.2)
    precision, recall = common / 6, common / 7
    scores = RougeW(beta=2).score(["a b x c d e", "a b"], [["a b y z c d e"], ["a b"]])
    assert scores["rouge_w"].tolist() == pytest.approx([5 * precision * recall / (recall + 4 * precision), 1])


def test_rouge_w_shares_many_pairs_among_threads():
    scores = RougeW(exponent=2).score(["a b c d h i k", "a h b k c i d"] * 2500, [["a b c d e f g"]] * 5000)
    assert scores["rouge_w"].tolist() == pytest.approx([4 / 7, 2 / 7] * 2500)


def test_rouge_s_of_the_paper():
    captions = [
        "police kill the gunman",
        "the gunman kill police",
        "the gunman police killed",
        "gunman the killed police",
    ]
    references = [["police killed the gunman"]] * 4
    assert RougeS().score(captions, references)["rouge_s"].tolist() == pytest.approx([0.5, 0.167, 0.333, 0], abs=5e-4)
    # The reversed sentence shares its four words and none of its six pairs.
    assert RougeS(unigrams=True).score(captions, references)["rouge_su"][3].item() == pytest.approx(4 / 10)


@given(corpora, measures)
def test_rouge_s_without_gaps_is_rouge_2(items, measure):
    assert_best_reference_counts(RougeS(max_skip=0, measure=measure), items, outside_score("rouge2", measure))


@given(corpora, st.none() | st.integers(0, 4), st.booleans())
def test_rouge_s_equals_listing_all_pairs(items, max_skip, unigrams):
    def units(sentence):
        pairs = combinations(enumerate(sentence.split()), 2)
        kept = [(one, other) for (i, one), (j, other) in pairs if max_skip is None or j - i - 1 <= max_skip]
        return Counter(kept + sentence.split() * unigrams)

    def dice(caption, reference):
        ours, theirs = units(caption), units(reference)
        return 2 * (ours & theirs).total() / max(1, ours.total() + theirs.total())

    assert_best_reference_counts(RougeS(max_skip=max_skip, unigrams=unigrams), items, dice)


def test_keys_tell_the_variants_apart():
    metrics = [RougeN(n=1), "rouge_n", "rouge_w", "rouge_s", RougeS(max_skip=4, unigrams=True)]
    assert list(evaluate(["a b"], [["a b"]], metrics).corpus) == [
        "rouge_1",
        "rouge_2",
        "rouge_w",
        "rouge_s",
        "rouge_su4",
    ]


@pytest.mark.parametrize(
    ("metric", "options"),
    [(RougeN, {"n": 0}), (RougeN, {"measure": "f1"}), (RougeW, {"exponent": 0.5}), (RougeS, {"max_skip": -1})],
)
def test_bad_options_are_named(metric, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        metric(**options)
