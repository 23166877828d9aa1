import pytest

from capmetrics_lightning import NovelCaptions, RepeatedNgrams, evaluate

CAPTIONS = ["A man plays with a", "a man plays with a .", "a dog and a dog and a dog", ""]


@pytest.mark.parametrize(
    ("metric", "corpus", "samples"),
    [
        ("length", 18 / 4, [5, 5, 8, 0]),
        ("distinct_captions", 3 / 4, [1 / 2, 1 / 2, 1, 1]),
        ("vocabulary", 6, [1 / 3 + 3 / 2, 1 / 3 + 3 / 2, 1 / 3 + 2, 0]),
        ("repeated_ngrams", 1 / 7, [0, 0, 4 / 7, 0]),
        (RepeatedNgrams(n=4), 2 / 5 / 4, [0, 0, 2 / 5, 0]),
        ("dangling_endings", 1 / 2, [1, 1, 0, 0]),
        (NovelCaptions({"x": ["a cat", "A man plays with a!"]}), 1 / 2, [0, 0, 1, 1]),
    ],
)
def test_by_hand(metric, corpus, samples):
    report = evaluate(CAPTIONS, metrics=[metric])
    ((key, by_id),) = report.samples.items()
    assert (report.corpus[key], list(by_id.values())) == (pytest.approx(corpus), pytest.approx(samples))
    assert report.counts["empty"] == 1


def test_novelty_needs_the_training_captions():
    with pytest.raises(ValueError, match=r"NovelCaptions\(training_references\)"):
        evaluate(CAPTIONS, metrics=["novel_captions"])
