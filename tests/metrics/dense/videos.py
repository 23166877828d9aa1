"""Four videos whose scores can be worked out by hand, and their files."""

import json

import pytest

from capmetrics_lightning import Event, EventReferences

TRUTH = {
    name: [Event(0.0, 10.0, f"a {animal} runs home"), Event(10.0, 20.0, f"the {animal} sleeps there")]
    for name, animal in zip("abcd", ("dog", "cat", "horse", "goat"), strict=True)
}
REFERENCES = EventReferences(TRUTH, durations=dict.fromkeys(TRUTH, 20))
# One video is perfect, one has its first event right, one has no events, and "d" has no prediction at all.
PREDICTIONS = {"a": TRUTH["a"], "b": TRUTH["b"][:1], "c": []}
# A sentence that equals its reference has a METEOR and a ROUGE-L of 1. Half of "b" has the ROUGE-L 2.44 / 3.88.
EXPECTED = {
    "dense_meteor": 2 / 4,
    "dense_precision": 2 / 4,
    "dense_recall": 1.5 / 4,
    "dense_f1": 3 / 7,
    "soda_c": (1 + 2 / 3) / 3,
    "soda_c_precision": 2 / 3,
    "soda_c_recall": 1.5 / 3,
    "paragraph_rouge_l": (1 + 2.44 / 3.88) / 4,
}
NAMES = ["dense", "soda_c", "paragraph"]
SAMPLES = [{"ids": name, "captions": events, "references": TRUTH[name]} for name, events in PREDICTIONS.items()]


def assert_expected(scores):
    known = {key: float(score) for key, score in scores.items() if key in EXPECTED}
    assert known
    assert known == pytest.approx({key: EXPECTED[key] for key in known}, abs=1e-7)


def write_annotation(path, events):
    content = {
        name: {"duration": 20, "timestamps": [one[:2] for one in listed], "sentences": [one[2] for one in listed]}
        for name, listed in events.items()
    }
    path.write_text(json.dumps(content))
    return path


def write_submission(path, events):
    results = {name: [{"timestamp": one[:2], "sentence": one[2]} for one in listed] for name, listed in events.items()}
    path.write_text(json.dumps({"version": "VERSION 1.0", "results": results, "external_data": {"used": False}}))
    return path
