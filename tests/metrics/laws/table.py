"""One row for each registered metric. Every test in this folder runs on every row."""

from dataclasses import dataclass, field

import pytest

from capmetrics_lightning.metrics.registry import metric_class


@dataclass(frozen=True)
class Row:
    """``other`` holds options that change the scores; ``options`` holds what the metric needs to run in a test."""

    other: dict
    options: dict = field(default_factory=dict)
    tolerance: float = 1e-12


TABLE = {
    "bleu": Row(other={"tokenizer": "none"}),
    "meteor": Row(other={"tokenizer": "none"}),
    "meteor_2005": Row(other={"tokenizer": "none"}),
    "rouge_l": Row(other={"beta": 1.0}),
    "cider_d": Row(other={"sigma": 2.0}),
    "cider_plain": Row(other={"tokenizer": str.split}),
}

every_metric = pytest.mark.parametrize("name", TABLE)


def make(name, /, **options):
    return metric_class(name)(**{**TABLE[name].options, **options})


def as_floats(metric, result):
    """Return what ``compute`` or ``forward`` gave as a dict of floats."""
    return {key: value.item() for key, value in (result if isinstance(result, dict) else {metric.name: result}).items()}


def close(name, expected):
    return pytest.approx(expected, abs=TABLE[name].tolerance, rel=0)


def assert_same_scores(name, report, expected):
    assert report.corpus == close(name, expected.corpus)
    for key, scores in expected.samples.items():
        assert report.samples[key] == close(name, scores)
    assert (report.captions, report.details, report.signature) == (
        expected.captions,
        expected.details,
        expected.signature,
    )
