"""CaptionQA and Checklist with scripted judges. The expected values are worked out by hand."""

import json
import math
import re

import pytest

from capmetrics_lightning import CaptionQA, Checklist, Judge, MetricReward, TRLReward, evaluate
from tests.support.judges import fields, word_judge

WHO = {"question": "Who?", "options": ["cat", "dog", "fox", "owl"], "answer": "B", "type": "Who's there"}
WHERE = {"question": "Where?", "options": ["grass", "sand"], "answer": "sand", "type": "Place"}
QUESTIONS = {"a": [WHO, WHERE, WHERE], "b": [WHO], "c": [WHERE], "d": []}
POINTS = {"a": ["dog", "runs", "red", "lake"], "b": ["cat"]}


def test_accuracy_is_pooled_over_questions_and_a_blank_caption_fails_its_own():
    captions = {"a": "a dog on sand", "b": "a cat", "c": "", "d": "rain"}
    report = evaluate(captions, metrics=CaptionQA(word_judge, QUESTIONS, name="qa"))
    assert report.corpus == {"qa": 3 / 5, "qa_cannot_tell": 1 / 5, "qa_place": 2 / 3, "qa_who_s_there": 1 / 2}
    assert math.isnan(report.samples["qa_place"]["b"])
    assert report.counts["skipped"] == 1
    assert report.details["b"]["qa"] == "Who? 'cat'; the answer is 'dog'."


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *((reply, [1, 0]) for reply in ("B", "b.", "**(B)**", "B. dog", "The answer is B.", "<think>A?</think>B")),
        *((reply, [0, 1]) for reply in ("N/A", "n/a.", "Cannot tell from the text.")),
        ("C", [0, 0]),
        *((reply, None) for reply in ("A dog, I think.", "E", "B or C", "B. cat", "B. No, wait, C.", "")),
    ],
)
def test_only_a_letter_or_cannot_tell_is_an_answer(reply, expected):
    metric = CaptionQA(lambda prompt: reply, {"a": [WHO]})
    if expected is None:
        with pytest.warns(UserWarning, match="is withheld"):
            assert metric.evaluate(["a dog"], ids=["a"]).corpus == {}
    else:
        assert list(metric.evaluate(["a dog"], ids=["a"]).corpus.values())[:2] == expected


def test_a_reward_shuffles_alike_for_all_samples_so_that_a_letter_does_not_pay():
    questions, shown = {"a": [{**WHO, "question": f"Who is number {at}?"} for at in range(100)]}, {}

    def always_b(prompt):
        given = fields(prompt)
        assert shown.setdefault(given["Question"], given["Options"]) == given["Options"]
        return "B"

    for _ in range(2):
        first, second = TRLReward(MetricReward(CaptionQA(always_b, questions)))(["x", "y"], id=["a", "a"])
        assert 0.1 < first == second < 0.4
    assert MetricReward(CaptionQA(word_judge, questions))([["dog", "cat"]], ["a"]).tolist() == [[1, 0]]


def test_the_judge_sees_the_times_of_a_caption():
    shown, caption = [], "[00:00 - 00:10] A dog runs."
    metric = CaptionQA(Judge(lambda prompt: shown.append(fields(prompt)["Text"]) or "B", cache=False), {"a": [WHO]})
    evaluate({"a": f"<think>Hm.</think>{caption}"}, metrics=metric)
    TRLReward(MetricReward(metric))([f"{caption}</s>"], id=["a"])
    assert shown == [caption, caption]


def test_options_that_name_others_keep_their_order():
    options = ["cat", "dog", "Both A and B"]
    questions = {"a": [{"question": f"{at}?", "options": options, "answer": "C"} for at in range(9)]}
    assert MetricReward(CaptionQA(lambda prompt: "C", questions))([["x"]], ["a"]).item() == 1


def test_worldsenses_layout_and_ids_that_name_files(tmp_path):
    task = {"question": "Who?", "candidates": ["A. cat", "B. dog"], "answer": "B", "task_type": "Counting"}
    path = tmp_path / "qa.json"
    path.write_text(
        json.dumps({"x": {"video_id": "x", "domain": "Pets", "task0": task, "task1": {**task, "answer": "A"}}})
    )
    for name in ("x", "clips/x.mp4", "x_video.mp4"):
        corpus = evaluate({name: "a dog"}, metrics=CaptionQA(word_judge, path, name="qa")).corpus
        assert corpus == {"qa": 0.5, "qa_cannot_tell": 0, "qa_counting": 0.5}


@pytest.mark.parametrize("change", [{"answer": 1}, {"answer": "E"}, {"options": ["cat"]}, {"question": ""}])
def test_bad_questions_are_named(change):
    with pytest.raises(ValueError, match="The questions of 'a' cannot be used"):
        CaptionQA(word_judge, {"a": [WHO | change]})


def test_daily_omni(data):
    path = data / "benchmarks/daily_omni_first50.json"
    videos = json.loads(path.read_text())
    answers = [question["Answer"] for video in videos for question in video["questions"]]
    report = evaluate({video["video_id"]: "x" for video in videos}, metrics=CaptionQA(lambda prompt: "A", path))
    assert report.corpus["caption_qa_own_prompt"] == answers.count("A") / len(answers)
    assert "caption_qa_own_prompt_event_sequence" in report.corpus


def colour_judge(prompt):
    """As ``word_judge``, and any colour contradicts another."""
    given, colours = fields(prompt), {"red", "blue", "green"}
    if "Events" not in given:
        return word_judge(prompt)
    words = set(re.findall(r"\w+", given["Text"]))
    clash = ["contradiction" if event in colours and colours & words else "neutral" for event in given["Events"]]
    return json.dumps(
        {"events": ["entailment" if one in words else no for one, no in zip(given["Events"], clash, strict=True)]}
    )


def test_the_rates_are_counts_over_all_points():
    report = evaluate({"a": "blue dog runs hat kite", "b": ""}, metrics=Checklist(colour_judge, POINTS, name="c"))
    # Of five points, two are covered, "red" is wrong, and two are missed. "blue" is not also invented.
    rates = {"c_covered": 0.4, "c_missed": 0.4, "c_wrong": 0.2, "c_invented": 0.4, "c_errors": 1}
    assert report.corpus == pytest.approx({"c": 2 * 2 / (5 + 5), **rates})
    assert report.details["a"]["c"] == "Wrong: red. Invented: hat; kite. Missed: lake."
    assert [(one.verdict, one.kind, one.text, one.words) for one in report.findings if one.id == "a"] == [
        ("supported", "", "dog", ()),
        ("supported", "", "runs", ()),
        ("contradicted", "colour", "red", ()),
        ("missed", "other", "lake", ("lake",)),
        ("unsupported", "other", "hat", ("hat",)),
        ("unsupported", "other", "kite", ("kite",)),
    ]


def test_inventing_hedging_and_failing_do_not_pay():
    captions = ["red dog runs lake", "red dog runs lake hat", "red blue green dog runs lake", "dog " * 3000, ""]
    assert MetricReward(Checklist(colour_judge, POINTS))([captions], ["a"]).tolist() == [[1, 8 / 9, 8 / 10, 0, 0]]
    errors = MetricReward(Checklist(lambda prompt: "?", POINTS, name="c"), key="c_errors")
    with pytest.warns(UserWarning, match="judge fails on"):
        assert errors([["dog", ""]], ["a"]).tolist() == [[-3, -1]]


def test_points_are_drawn_from_the_references_once():
    asked = []
    metric = Checklist(Judge(lambda prompt: asked.append(fields(prompt)) or word_judge(prompt)))
    scores = metric.score(["dog", "dog runs", "cat"], [["dog runs"]] * 3)
    assert scores["checklist_own_points_covered"].tolist() == [0.5, 1, 0]
    assert asked.count({"Text": "dog runs."}) == 1


def test_video_salmonn_2_in_requests_of_a_bounded_size(data):
    path = data / "benchmarks/video_salmonn2_first50.json"
    videos, drawn_from = json.loads(path.read_text()), []

    def judge(prompt):
        given = fields(prompt)
        if "Events" not in given:
            drawn_from.append(given["Text"])
            return '{"events": ["Something."]}'
        assert len(given["Events"]) <= 20
        return json.dumps({"events": ["neutral"] * len(given["Events"])})

    captions = {video["video"].removeprefix("video/"): video["conversations"][1]["value"] for video in videos}
    corpus = evaluate(captions, metrics=Checklist(judge, path), clean=False).corpus
    assert corpus["checklist_own_prompt_invented"] == 50 / sum(len(video["events"]) for video in videos)
    assert max(map(len, drawn_from)) <= 1501
    assert sum(map(len, drawn_from)) == sum(map(len, captions.values()))
