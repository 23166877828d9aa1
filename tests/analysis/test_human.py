import numpy as np
import pytest

from capmetrics_lightning import BLEU, CIDErD, RougeL, human_baseline
from tests.analysis.numbers import Mean, MeanOfPositives, Whole
from tests.support.oracle_counting import oracle_scores
from tests.support.samples import make_samples, predictions_and_references


def test_rounds_agree_with_pycocoevalcap_which_never_sees_the_held_out_reference():
    references = predictions_and_references(make_samples(40))[1]
    references = {clip: texts[:3] for clip, texts in references.items() if len(texts) >= 3}
    clips = references.values()
    rounds = [oracle_scores([c[turn] for c in clips], [c[:turn] + c[turn + 1 :] for c in clips]) for turn in range(3)]
    found = human_baseline(references, [RougeL(tokenizer="none"), CIDErD(tokenizer="none")])
    expected = {key: np.mean([scores[key][0] for scores in rounds]) for key in ("rouge_l", "cider_d")}
    assert found.corpus == pytest.approx(expected, abs=1e-12)


def test_bleu_pools_the_mean_counts_of_each_clip():
    references = {"x": ["a b", "a c"], "y": ["d e f g", "d e f h", "i j k l"]}
    matches, words = (1 + 1) / 2 + (3 + 3 + 0) / 3, 2 + 4
    assert human_baseline(references, BLEU(max_order=1)).corpus == pytest.approx({"bleu_1": matches / words})


def test_ragged_clips_weigh_alike_and_single_references_are_counted():
    references = {"two": ["1", "3"], "three": ["10", "10", "40"], "one": ["1000"], "skipped": ["-1", "-3"]}
    with pytest.warns(UserWarning, match="1 of 4 clips have one reference.*'one'"):
        found = human_baseline(references, [Mean(), MeanOfPositives(), Whole()])
    by_round = [(1 + 10 - 1) / 3, (3 + 10 - 3) / 3, (1 + 40 - 1) / 3]
    assert found.corpus == pytest.approx({"mean": (2 + 20 - 2) / 3, "positives": 11, "whole": np.mean(by_round)})
    counts = {"scored": 3, "single_reference": 1, "skipped": 1, "held_out": 7, "empty": 0, "duplicated": 2, "rounds": 3}
    assert found.counts == counts


def test_single_references_alone_are_an_error():
    with pytest.raises(ValueError, match="at least two references"):
        human_baseline({"a": ["a dog"]}, ["bleu"])
