"""Law 6: bad input raises before any state changes, and names the sample."""

import math

import pytest
from torch.utils.data import default_collate

from capmetrics_lightning import References
from tests.metrics.laws.table import TABLE, every_metric, make
from tests.support.samples import arguments, feed, make_samples

SAMPLES = make_samples()
GOOD = {**arguments(SAMPLES[:2]), "ids": ["x", "y"]}


def transposed(references_a_clip):
    clips = [{"references": [f"{animal} {number}" for number in range(references_a_clip)]} for animal in ("dog", "cat")]
    return default_collate(clips)["references"]


BAD_CAPTIONS = {
    "bare string": ({"preds": "ab"}, "preds is the bare string 'ab'.*wrap it in a list"),
    "no caption": ({"preds": ["a dog", None]}, r"sample 1 \(id 'y'\) must be one string"),
    "token ids": ({"preds": [[1, 2], [3]]}, r"sample 0 \(id 'x'\).*Decode"),
    "too few ids": ({"ids": ["x"]}, "2 captions but 1 entries in ids: sample 1 has none"),
    "bare id": ({"ids": "xy"}, "ids is the bare string"),
    "float id": ({"ids": [1, 2.5]}, "sample 1.*string or an integer, not 2.5"),
}
BAD_REFERENCES = {
    "no target": ({"target": None}, r"needs references; sample 0 \(id 'x'\)"),
    "missing id": ({"target": References({"x": ["a"], "z": ["b"]})}, r"no references for sample 1 \(id 'y'\)"),
    "missing id in a dict": ({"target": {"x": ["a"]}}, r"no references for sample 1 \(id 'y'\)"),
    "lookup without ids": ({"target": References({"x": ["a"]}), "ids": None}, "Pass ids="),
    "no references": ({"target": [["a"], []]}, r"no references for sample 1 \(id 'y'\)"),
    "too few": ({"target": [["a"]]}, r"1 entries in target: sample 1 \(id 'y'\) has none"),
    "too many": ({"target": [["a"]] * 3}, "3 entries in target: sample 2 has no caption"),
    "bare references": ({"target": [["a"], "a cat"]}, r"sample 1 \(id 'y'\) are the bare string 'a cat'"),
    "bare target": ({"target": "ab"}, "target is the bare string"),
    "not text": ({"target": [["a"], ["b", math.nan]]}, r"Reference 1 of sample 1 \(id 'y'\)"),
    "transposed": ({"target": transposed(3)}, "sample 2.*transposed.*collate_captions"),
    "transposed square": ({"target": transposed(2)}, r"transposed.*sample 0 \(id 'x'\).*collate_captions"),
}


def assert_refused(metric, change, message):
    before = feed(metric, SAMPLES).report()
    for call in (metric.update, metric, metric.score):
        with pytest.raises((TypeError, ValueError), match=message):
            call(**{**GOOD, **change})
    assert metric.report() == before


@every_metric
@pytest.mark.parametrize("mistake", BAD_CAPTIONS)
def test_bad_captions_and_ids(name, mistake):
    assert_refused(make(name), *BAD_CAPTIONS[mistake])


@every_metric
@pytest.mark.parametrize("mistake", BAD_REFERENCES)
def test_bad_references_matter_to_those_who_need_them(name, mistake):
    metric, (change, message) = make(name), BAD_REFERENCES[mistake]
    if metric.needs_references:
        assert_refused(metric, change, message)
    else:
        assert metric.evaluate(**{**GOOD, **change}).counts["scored"] == 2


@every_metric
def test_empty_and_odd_captions_score_and_are_counted(name):
    captions = ["", "  \n", "a dog\rruns", "\ud800 \x00 😀", "dog " * 500]
    samples = [{**sample, "captions": caption} for sample, caption in zip(SAMPLES, captions, strict=False)]
    report = feed(make(name), samples).report()
    assert list(report.captions.values()) == captions
    assert report.counts["scored"] == 5
    # A tokenizer may find no word in the fourth either.
    assert report.counts["empty"] in (2, 3)
    for key, scores in report.samples.items():
        may_be_nan = key.endswith(TABLE[name].undefined)
        assert all(math.isfinite(score) or (may_be_nan and math.isnan(score)) for score in scores.values())
