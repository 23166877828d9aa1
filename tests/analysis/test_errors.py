"""Findings and error profiles. The expected values are counted by hand, or follow from the faults that are planted."""

import io
import json
import math
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from benchmarks.planted_faults import planted
from capmetrics_lightning import CHAIR, DetailScore, Fidelity, Finding, Report, error_profile, evaluate, scores_by_slice
from capmetrics_lightning.metrics.state import pack, unpack
from capmetrics_lightning.text.parsing.claims.kinds import kinds_by_wording, tells_of_camera
from tests.analysis.numbers import Mean
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import require_model

OBJECTS = ["cat", "dog", "fox", "owl"]
EVENTS = [
    "A man in a red shirt opens a door.",
    "Two boys carry a ladder.",
    "A dog chases a cat.",
    "A woman cuts bread.",
]
STORY = " ".join(EVENTS)


def run(*captions, reference="a dog"):
    return evaluate(list(captions), [[reference]] * len(captions), [CHAIR(OBJECTS, name="objects")])


@pytest.fixture(scope="module")
def metrics():
    require_pipeline()
    for model in {*DetailScore.requirements.models, *Fidelity.requirements.models}:
        require_model(model)
    return {"detail": DetailScore(), "fidelity": Fidelity()}


def errors_of(profile, *verdicts):
    return {f"{verdict} {kind}": rate for (verdict, kind), rate in profile.commonest(*verdicts)}


def test_a_profile_counts_errors_for_each_caption_and_words_by_clip():
    profile = error_profile(run("a cat and a fox", "a cat and a dog", "a dog", ""))
    assert (profile.unsupported, profile.missed, profile.wrong) == ({"object": 0.75}, {"object": 0.5}, {})
    assert profile.invented_words == [("cat", 2, ["0", "1"]), ("fox", 1, ["0"])]
    assert profile.missed_words == [("dog", 2, ["0", "3"])]
    assert profile.examples["unsupported", "object"] == ["0", "1"]
    assert profile.to_pandas().loc["object", "missed"] == 0.5
    assert "Most often invented, with the number of clips: cat (2), fox (1)." in str(profile)


def test_a_kind_that_the_metric_does_not_look_for_is_not_0():
    profile = error_profile(run("a blue dog"))
    assert math.isnan(profile.wrong["colour"])
    with pytest.raises(KeyError, match="no kind of error"):
        profile.wrong["smell"]


def test_only_a_difference_beyond_chance_is_significant():
    old, new = run(*["a dog"] * 58, "a cat", ""), run(*["a dog and a fox"] * 20, *["a dog"] * 39, "")
    profile = error_profile(new, old)
    assert list(profile.significant) == [("unsupported", "object")]
    assert profile.significant["unsupported", "object"].difference == pytest.approx(19 / 60)
    # One clip differs, and swapping it gives as large a difference.
    assert profile.differences["missed", "object"].p_value == 1
    assert "Beyond chance, against the baseline: unsupported object +0.32" in str(profile)
    with pytest.raises(ValueError, match="different clips"):
        error_profile(new, run("a dog"))


def test_findings_make_a_data_frame_and_follow_slices_and_checkpoints():
    report = run("a cat", "a dog")
    frame = report.findings.to_pandas()
    assert frame.iloc[0, :6].tolist() == ["0", "objects", "unsupported", "object", "cat", ""]
    assert list(frame.columns[:6]) == ["id", "metric", "verdict", "kind", "text", "evidence"]
    assert error_profile(scores_by_slice(report, {"0": "x", "1": "y"})["x"]).unsupported["object"] == 1
    torch.save(report, stored := io.BytesIO())
    assert torch.load(io.BytesIO(stored.getvalue()), weights_only=True).findings == report.findings


def test_a_report_without_findings_opens_and_has_no_profile(tmp_path):
    run("a cat").save(path := tmp_path / "report.json")
    path.write_text(
        json.dumps({name: part for name, part in json.loads(path.read_text()).items() if "finding" not in name})
    )
    old = Report.load(path)
    assert (old, old.findings, len(old.findings.to_pandas())) == (run("a cat"), [], 0)
    with pytest.raises(ValueError, match=r"kept no findings.*Score its captions again"):
        error_profile(old)
    with pytest.raises(ValueError, match="no metric that gives findings"):
        error_profile(evaluate(["a"], [["a"]], ["rouge_l"]))


def test_samples_of_a_state_without_findings_are_not_counted_as_faultless():
    metric = CHAIR(OBJECTS)
    metric.update(["a cat"], [["a dog"]], ids=["old"])
    earlier = replace(metric._state(), findings=[None])
    metric.reset()
    metric._append(earlier)
    metric.update(["a fox"], [["a dog"]], ids=["new"])
    report = metric.report()
    assert (len(report.details), report.findings, report.finding_kinds) == (2, [], {})


def finding_of_a_user(finding):
    class Own(Mean):
        def measure(self, batch):
            return replace(super().measure(batch), findings=[[finding]])

    metric = Own()
    metric.update(["1"])
    return metric.report().findings[0]


def test_a_users_finding_may_hold_arrays_and_sets():
    given = Finding("missed", "object", "x", words={"dog"}, position=np.int64(1), support=torch.tensor(0.5))
    assert finding_of_a_user(given)[4:8] == (("dog",), "", 1, 0.5)


@pytest.mark.parametrize("mistake", [{"words": "dog"}, {"kind": "gender"}, {"verdict": "wrong"}])
def test_a_finding_that_would_not_be_counted_is_refused(mistake):
    with pytest.raises((TypeError, ValueError), match=next(iter(mistake))):
        finding_of_a_user(Finding("missed", "object", "x")._replace(**mistake))


def test_no_explanation_is_taken_for_findings():
    metric = CHAIR(OBJECTS)
    metric.update(["\0a cat"], [["a dog"]])
    records = unpack(*pack(replace(metric._state(), details=['\0["x", []]'], findings=[None]), torch.device("cpu")))
    assert (records.details, records.findings) == (['\0["x", []]'], [None])


@pytest.mark.parametrize(
    ("text", "is_camera_work"),
    [
        *((text, True) for text in ("The camera pans left", "a close-up of a hand", "The scene then shifts to a car")),
        *((text, False) for text in ("She looks at the camera", "A man holds a camera", "He fries eggs in a pan")),
    ],
)
def test_camera_work(text, is_camera_work):
    assert tells_of_camera(text) == is_camera_work


def test_kinds_without_a_parser():
    found = kinds_by_wording("Three men in red jump over 2 fences", "two men in blue are jumping")
    assert dict(found) == {"colour": ("red",), "count": ("three",), "other": ("fences",)}


@pytest.mark.parametrize(
    ("caption", "errors"),
    [
        (STORY, {}),
        (STORY.replace("red", "blue"), {"contradicted colour": 1}),
        (STORY.replace("Two", "Five"), {"contradicted count": 1}),
        (STORY.replace("dog chases a cat", "cat chases a dog"), {"contradicted role": 1}),
        (STORY.replace("ladder", "piano"), {"unsupported object": 1, "missed object": 1}),
        (STORY.replace("a ladder", "a rusty ladder"), {"unsupported attribute": 1}),
        (" ".join([EVENTS[3], *EVENTS[:3]]), {"contradicted order": 1}),
        (f"{STORY} The camera zooms in.", {"unsupported camera": 1}),
        (STORY.replace("A dog", "Perhaps a dog"), {"unsupported speculation": 1}),
        (f"{STORY} {EVENTS[2]}", {"unsupported repetition": 1}),
        (" ".join(EVENTS[:3]), {"missed object": 1, "missed action": 1}),
    ],
)
def test_each_kind_of_fault_shows_as_itself(metrics, caption, errors):
    profile = error_profile(metrics["detail"].evaluate([caption], [[STORY]]))
    assert errors_of(profile, "contradicted", "unsupported", "missed") == errors


@pytest.mark.parametrize("name", ["detail", "fidelity"])
def test_an_empty_caption_misses_everything(metrics, name):
    profile = error_profile(metrics[name].evaluate([""], [["a dog chases a cat"]]))
    assert sorted(word.word for word in profile.missed_words) == ["cat", "chase", "dog"]


def test_an_invented_thing_is_one_error_of_a_sentence(metrics):
    report = metrics["fidelity"].evaluate(["a man is playing a red violin"], [["a man is playing a guitar"]])
    assert errors_of(error_profile(report), "contradicted", "unsupported") == {"unsupported object": 1}


@pytest.mark.parametrize("name", ["detail", "fidelity"])
def test_wrong_colours_in_real_captions_show_as_colours(metrics, data, name):
    pairs = list(islice(planted(data, "changed_color", as_paragraphs=name == "detail"), 50))
    profile = error_profile(metrics[name].evaluate(*map(list, zip(*pairs, strict=True))))
    assert profile.wrong["colour"] >= 0.6
    others = [rate for (_, kind), rate in profile.commonest("contradicted", "unsupported") if kind != "colour"]
    assert max(others, default=0) < 0.1
