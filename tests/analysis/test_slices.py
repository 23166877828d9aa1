import pandas
import pytest
import torch

from capmetrics_lightning import BLEU, CIDErD, confidence_intervals, evaluate, scores_by_slice
from tests.analysis.numbers import Mean, MeanOfPositives, Whole, report_of
from tests.support.oracle_counting import oracle_scores
from tests.support.samples import make_samples, predictions_and_references


def means(table):
    return {group: part.corpus["mean"] for group, part in table.items()}


def test_bleu_is_pooled_within_a_group_and_cider_keeps_the_idf_of_the_whole():
    predictions, references = predictions_and_references(make_samples(30))
    report = evaluate(predictions, references, [BLEU(tokenizer="none"), CIDErD(tokenizer="none")])
    captions, clips = list(predictions.values()), list(references.values())
    table = scores_by_slice(report, {clip: number // 10 for number, clip in enumerate(predictions)})
    alone, whole = oracle_scores(captions[10:20], clips[10:20]), oracle_scores(captions, clips)
    assert table[1].corpus["bleu_4"] == pytest.approx(alone["bleu_4"][0], abs=1e-12)
    assert table[1].corpus["cider_d"] == pytest.approx(sum(whole["cider_d"][1][10:20]) / 10, abs=1e-12)


@pytest.mark.parametrize(
    "groups",
    [
        {0: 1, 1: 0, 2: 1, 3: 0, 99: 5},
        pandas.Series([1, 0, 1, 0]),
        lambda clip: 1 - int(clip) % 2,
        lambda clip: torch.tensor(1 - int(clip) % 2),
    ],
)
def test_groups_are_a_mapping_or_a_function_and_come_sorted(groups):
    assert list(means(scores_by_slice(report_of([1, 10, 3, 30]), groups)).items()) == [(0, 20), (1, 2)]


def test_clips_without_a_group_are_refused_or_counted():
    report = report_of([1, 2, 3])
    with pytest.raises(ValueError, match="2 of 3 clips have no group: '1', '2'"):
        scores_by_slice(report, {0: "x"})
    table = scores_by_slice(report, {0: "x", 1: None, 2: float("nan")})
    assert (means(table), table.notes) == ({"x": 1}, ["2 of 3 clips are in no group."])


def test_lengths_are_cut_at_the_quartiles():
    predictions = {length: "word " * length + "." for length in range(1, 9)}
    references = {length: ["一只", "一只小狗"] if length < 3 else ["a b c d e"] for length in predictions}
    report = evaluate(predictions, references, BLEU(tokenizer="chinese"))
    by_caption = scores_by_slice(report, "caption_length")
    assert list(by_caption) == ["1-2 words", "3-4 words", "5-6 words", "7-8 words"]
    assert list(by_caption["3-4 words"].captions) == ["3", "4"]
    by_reference = scores_by_slice(report, "reference_length", references=references)
    assert by_reference.to_pandas()["clips"].to_dict() == {"3 words": 2, "5 words": 6}


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("length", "Choose 'caption_length'"),
        ("reference_length", "Pass references="),
        (["x"], "mapping or a function"),
        ({0: ["x", "y"]}, "one name or number"),
    ],
)
def test_bad_groups_are_explained(groups, message):
    with pytest.raises((TypeError, ValueError), match=message):
        scores_by_slice(report_of([1]), groups)


def test_skipped_clips_and_scores_of_the_whole_set_show():
    table = scores_by_slice(report_of([-1, -3, -2, 4], Mean, MeanOfPositives, Whole), lambda clip: int(clip) // 2)
    assert [part.corpus for part in table.values()] == [{"mean": -2}, {"mean": 1, "positives": 4}]
    assert "whole is left out" in repr(table)
    assert "positives skipped 3 clips" in repr(table)


def test_a_group_has_intervals_of_its_own():
    table = scores_by_slice(report_of([1] * 60 + [5] * 70), lambda clip: int(clip) < 60)
    assert vars(confidence_intervals(table[False])["mean"]) == {"score": 5, "low": 5, "high": 5, "clips": 70}
