"""Law 6: bad input raises before any state changes, and names the sample."""

import math

import pytest
from torch.utils.data import default_collate

from capmetrics_lightning import Event, EventReferences, References
from capmetrics_lightning.data.events.batch import readable
from capmetrics_lightning.scoring.names import METRICS
from capmetrics_lightning.scoring.registry import metric_class
from capmetrics_lightning.support.warning_types import CoverageWarning
from tests.metrics.laws.table import TABLE, every_metric, make, one_for_each
from tests.support.samples import arguments, as_events, feed, make_samples

SAMPLES = make_samples()
GOOD = {**arguments(SAMPLES[:2]), "ids": ["x", "y"]}
EVENT = Event(0, 4, "a dog")
OVER_EVENTS = [name for name in TABLE if METRICS[name].startswith("dense.")]
OVER_CAPTIONS = [name for name in TABLE if name not in OVER_EVENTS]
WAYS_TO_CHECK = one_for_each("_checked", "_records", "update", "forward", "score", "needs_references")


def cases(names, mistakes, for_all):
    """Every mistake meets each way of checking input, and every metric meets one mistake."""
    pairs = [(name, mistake) for name in names for mistake in mistakes if name in WAYS_TO_CHECK or mistake == for_all]
    return pytest.mark.parametrize(("name", "mistake"), pairs)


def transposed(references_a_clip):
    clips = [{"references": [f"{animal} {number}" for number in range(references_a_clip)]} for animal in ("dog", "cat")]
    return default_collate(clips)["references"]


BAD_CAPTIONS = {
    "bare string": ({"preds": "ab"}, "preds is the bare string 'ab'.*wrap it in a list"),
    "no caption": ({"preds": ["a dog", None]}, r"sample 1 \(id 'y'\) must be one string"),
    "token ids": ({"preds": [[1, 2], [3]]}, r"sample 0 \(id 'x'\).*Decode"),
    "events": ({"preds": [[EVENT], []]}, r"sample 0 \(id 'x'\) holds timed events.*dense, soda_c and paragraph"),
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
    "events": ({"target": EventReferences({"x": [EVENT], "y": [EVENT]})}, "not the timed events.*References.load"),
}
BY_ID = EventReferences({"x": [EVENT], "z": [EVENT]})
BAD_EVENTS = {
    **{mistake: BAD_CAPTIONS[mistake] for mistake in ("bare string", "too few ids", "bare id", "float id")},
    **{mistake: BAD_REFERENCES[mistake] for mistake in ("no target", "bare target")},
    "bare events": ({"preds": [EVENT, EVENT]}, r"sample 0 \(id 'x'\).*Wrap it in a list"),
    "no events": ({"preds": [[EVENT], None]}, r"events of sample 1 \(id 'y'\) must be a list"),
    "token ids": ({"preds": [[EVENT], [Event(0, 1, [3, 4])]]}, r"Event 0 of sample 1 \(id 'y'\) must be"),
    "NaN": ({"preds": [[], [EVENT, Event(math.nan, 1, "a")]]}, r"Event 1 of sample 1 \(id 'y'\) has the time nan"),
    "endless": (
        {"target": [[EVENT], [Event(0, math.inf, "a")]]},
        r"references of sample 1 \(id 'y'\) has the time inf",
    ),
    "missing id": ({"target": BY_ID}, r"no references for sample 1 \(id 'y'\)"),
    "lookup without ids": ({"target": BY_ID, "ids": None}, "Pass ids="),
    "no references": ({"target": [[EVENT], [[], []]]}, r"no references for sample 1 \(id 'y'\)"),
    "too few": ({"target": [[EVENT]]}, r"1 entries in target: sample 1 \(id 'y'\) has none"),
    "bare references": ({"target": [[EVENT], "a cat"]}, r"sample 1 \(id 'y'\)"),
    "collated": ({"target": default_collate([[EVENT, EVENT]] * 2)}, r"sample 0 \(id 'x'\).*collate_captions"),
}


def assert_refused(metric, change, message):
    before = feed(metric, SAMPLES[:4]).report()
    for call in (metric.update, metric, metric.score):
        with pytest.raises((TypeError, ValueError), match=message):
            call(**{**arguments(SAMPLES[:2], metric), "ids": GOOD["ids"], **change})
    assert metric.report() == before


@cases(OVER_EVENTS, BAD_EVENTS, "NaN")
def test_bad_events(name, mistake):
    assert_refused(make(name), *BAD_EVENTS[mistake])


def test_text_without_times_is_a_paragraph():
    metric = make("paragraph")
    given, texts = arguments(SAMPLES[:2], metric), GOOD["preds"]
    as_events = metric.evaluate(**{**given, "preds": [[Event(0, 1, text)] for text in texts]})
    assert metric.evaluate(**{**given, "preds": texts}).corpus == as_events.corpus


@pytest.mark.parametrize("name", [name for name in OVER_EVENTS if name != "paragraph"])
def test_text_without_times_is_counted_as_unparsed(name):
    metric = make(name)
    with pytest.warns(CoverageWarning, match="No event was found in the text of 2 of 2"):
        report = metric.evaluate(**{**arguments(SAMPLES[:2], metric), "preds": ["a dog", "a cat"]})
    assert report.counts["unparsed"] == 2


@cases(OVER_CAPTIONS, BAD_CAPTIONS, "no caption")
def test_bad_captions_and_ids(name, mistake):
    assert_refused(make(name), *BAD_CAPTIONS[mistake])


@cases(OVER_CAPTIONS, BAD_REFERENCES, "not text")
def test_bad_references_matter_to_those_who_need_them(name, mistake):
    metric, (change, message) = make(name), BAD_REFERENCES[mistake]
    if metric.needs_references and not (metric.can_lack_references and mistake == "no target"):
        assert_refused(metric, change, message)
    else:
        assert metric.evaluate(**{**GOOD, **change}).counts["scored"] == 2


@every_metric
def test_empty_and_odd_captions_score_and_are_counted(name):
    captions = ["", "  \n", "a dog\rruns", "\ud800 \x00 😀", "dog " * 500]
    samples = [{**sample, "captions": caption} for sample, caption in zip(SAMPLES, captions, strict=False)]
    report = feed(make(name), samples).report()
    if metric_class(name).takes_events:
        assert list(report.events.values()) == [as_events(sample)["captions"] for sample in samples]
        captions = list(map(readable, report.events.values()))
    assert list(report.captions.values()) == captions
    assert report.counts["scored"] == 5
    # A tokenizer may find no word in the fourth either.
    assert report.counts["empty"] in (2, 3)
    for key, scores in report.samples.items():
        may_be_nan = key.endswith(TABLE[name].undefined)
        assert all(math.isfinite(score) or (may_be_nan and math.isnan(score)) for score in scores.values())
