"""Cases worked by hand, and the surprises that users of other libraries report."""

import math

import pytest

from capmetrics_lightning import BLEU, CIDErD, CIDErPlain, RougeL, evaluate

COUNTING = ["bleu", "rouge_l", "cider_d", "cider_plain"]


def one(metric, caption, *references):
    return [scores.item() for scores in metric.score([caption], [list(references)]).values()]


def test_bleu_of_a_short_perfect_caption_is_not_one():
    expected = [0.999999999, 0.99999999875, 0.00999999999, 0.000999999999125]
    assert one(BLEU(), "a dog", "a dog") == pytest.approx(expected, rel=1e-9)


def test_bleu_takes_the_shorter_reference_on_a_tie_in_either_order():
    references = ["a b c d", "a b c d e f"]
    for order in (references, references[::-1]):
        assert one(BLEU(max_order=1), "a b c d e", *order) == pytest.approx([1])


def test_bleu_pools_counts_over_the_corpus():
    bleu = BLEU(max_order=1)
    bleu.update(["a", "b x y"], [["a"], ["b c d e"]])
    assert bleu.compute()["bleu_1"].item() == pytest.approx(2 / 4 * math.exp(1 - 5 / 4))


def test_rouge_l_splits_at_single_spaces_only():
    assert one(RougeL(tokenizer="none"), "3\xa01/2 x", "3 1/2 x") == pytest.approx([0.3860759493670886])


def test_plain_cider_neither_clips_nor_penalises_length():
    # Every n-gram weighs ln 2. Unigrams (2, 1) meet (1, 1), and one of two bigrams meets the only one.
    batch = ["a a b", "c"], [["a b"], ["c"]]
    assert CIDErPlain().score(*batch)["cider_plain"][0].item() == pytest.approx(2.5 * (3 / 10**0.5 + 1 / 2**0.5))
    clipped = 2.5 * (2 / 10**0.5 + 1 / 2**0.5) * math.exp(-1 / 72)
    assert CIDErD().score(*batch)["cider_d"][0].item() == pytest.approx(clipped)


@pytest.mark.parametrize("copies", [1, 3])
def test_one_clip_gives_no_idf_and_so_no_score(copies):
    with pytest.warns(UserWarning, match="withheld.*frequencies='coco-val'"):
        scores = CIDErD().score(["a dog runs on grass"] * copies, [["a dog runs on grass"]] * copies)
    assert scores["cider_d"].isnan().tolist() == [True] * copies


def test_fixed_frequencies_score_a_single_caption(recwarn):
    assert one(CIDErD(frequencies="coco-val"), "a dog runs on grass", "A dog runs on grass.") == pytest.approx([10])
    assert not recwarn


def test_a_line_break_affects_no_other_clip():
    references = [["a dog runs"], ["a cat sleeps"], ["birds sing"]]
    broken, whole = (
        evaluate([first, "a cat", "birds"], references, COUNTING) for first in ("a dog\rruns", "a dog runs")
    )
    assert broken.samples == whole.samples


@pytest.mark.parametrize("caption", ["", "..."])
def test_an_empty_caption_scores_zero_and_is_counted(caption):
    report = evaluate({"x": caption, "y": "a cat"}, {"x": ["a dog"], "y": ["a cat", "cats", "one cat"]}, COUNTING)
    assert {scores["x"] for scores in report.samples.values()} == {0}
    assert (report.counts["scored"], report.counts["empty"]) == (2, 1)


def test_a_corpus_without_any_word_scores_as_the_formulas_say():
    corpus = evaluate(["", ""], [[""], ["", ""]], COUNTING, clean=False).corpus
    assert corpus == {**dict.fromkeys(corpus, 0), "rouge_l": 1}


@pytest.mark.parametrize(
    ("metric", "options"),
    [(BLEU, {"max_order": 5}), (RougeL, {"beta": 0}), (CIDErD, {"sigma": math.nan}), (BLEU, {"name": ""})],
)
def test_bad_options_are_named(metric, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        metric(**options)
