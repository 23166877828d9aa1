"""BLEU, ROUGE-L and CIDEr-D against pycocoevalcap and against published figures."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capmetrics_lightning import BLEU, CIDErD, CIDErPlain, RougeL, evaluate
from tests.support import datasets
from tests.support.oracle_counting import oracle_scores
from tests.support.oracle_tokenizer import oracle_tokenize


def assert_equal_to_oracle(report, expected):
    for key, (corpus, samples) in expected.items():
        assert report.corpus[key] == pytest.approx(corpus, abs=1e-12, rel=0), key
        assert list(report.samples[key].values()) == pytest.approx(samples, abs=1e-12, rel=0), key


def check_tokenized(captions, references):
    metrics = [metric(tokenizer="none", clean=False) for metric in (BLEU, RougeL, CIDErD)]
    assert_equal_to_oracle(evaluate(captions, references, metrics), oracle_scores(captions, references))


# Few words give repeats and ties; the odd ones split differently for ROUGE-L and the others.
sentences = st.lists(st.sampled_from(["a", "a", "b", "c", "é", "", "3\xa01/2", "x\ty"]), max_size=9).map(" ".join)


@given(st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=4)), max_size=6))
def test_small_corpora(items):
    # The oracle fails on a corpus without a single word.
    captions, references = zip(*items, ("a b", ["a c"]), ("d", ["d"]), strict=True)
    check_tokenized(list(captions), list(references))


@pytest.mark.parametrize("vocabulary", ["a", "ab", "abcdefghij"])
def test_captions_longer_than_a_machine_word(vocabulary):
    generator = random.Random(0)

    def sentence(length):
        return " ".join(generator.choices(vocabulary, k=length))

    lengths = [1, 61, 62, 63, 64, 123, 124, 125, 200]
    references = [[sentence(generator.choice(lengths)) for _ in range(3)] for _ in lengths]
    check_tokenized([sentence(length) for length in lengths], references)


@pytest.mark.parametrize("clips", [3, 7, 49, 103])
def test_words_of_every_clip_weigh_exactly_nothing(clips):
    check_tokenized(["a"] * clips, [["a", f"a word{number}"] for number in range(clips)])


@pytest.mark.parametrize(
    "dataset",
    [
        datasets.msvd_val,
        datasets.coco_sample,
        pytest.param(datasets.msrvtt_test, marks=pytest.mark.slow),
        pytest.param(datasets.activitynet_paragraphs, marks=pytest.mark.slow),
    ],
)
def test_real_data_from_raw_text(dataset, data, java):
    predictions, references = dataset(data)
    ids = sorted(predictions)
    tokenized = iter(oracle_tokenize([text for name in ids for text in [predictions[name], *references[name]]]))
    items = [(next(tokenized), [next(tokenized) for _ in references[name]]) for name in ids]
    report = evaluate(predictions, references, ["bleu", "rouge_l", "cider_d"])
    assert_equal_to_oracle(report, oracle_scores(*zip(*items, strict=True)))


def test_the_published_scores_of_vidil_without_java(data, monkeypatch):
    monkeypatch.setenv("PATH", "")
    published = datasets.read_json(data / "msrvtt/vidil_metric.json")
    expected = [*published["Bleu"], published["METEOR"], published["Rouge"], published["CIDEr"]]
    assert list(evaluate(*datasets.msrvtt_test(data)).corpus.values()) == pytest.approx(expected, abs=1e-9, rel=0)


def test_the_figures_of_the_survey(data):
    cases = datasets.read_json(data / "survey/figures.json")["cases"]
    metrics = ["bleu", "meteor", "rouge_l", CIDErD(frequencies="coco-val"), CIDErPlain(frequencies="coco-val")]
    reproduced = 0
    for case in cases:
        scores = evaluate([case["candidate"]], [case["references"]], metrics).corpus
        fixed = case["with_coco_val_df"]
        exact = {**case["oracle"], "CIDEr_D": fixed["CIDEr_D"], "CIDEr_plain": fixed["CIDEr"]}
        assert scores == pytest.approx({key.lower(): value for key, value in exact.items()}, abs=1e-9, rel=0)
        # The printed CIDEr-D of case 4A_A does not follow from its sentences with any known scorer.
        for key in (key for key, status in case["status"].items() if status.startswith("reproduced")):
            assert round(scores[key.lower()], 2) == case["printed"][key], (case["id"], key)
            reproduced += 1
    assert reproduced == 42 + 7
