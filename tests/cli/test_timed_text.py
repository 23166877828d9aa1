"""A language model's timed text is scored as its events are."""

import json
from pathlib import Path

import pytest

from capmetrics_lightning import CaptionEvaluator, CaptionWriter, EventReferences, SODA_c, evaluate, load_predictions
from tests.callbacks.scripted import Scripted, loader, make_trainer
from tests.cli.test_real_layouts import assert_scores, score  # noqa: F401

TRUTH = Path(__file__).with_name("cases") / "times-in-text/events.json"
REFERENCES = EventReferences.load(TRUTH)
EVENTS = {"v1": [(0, 16, "A goat climbs a ramp."), (16, 64, "It eats hay.")], "v2": [(3, 30, "She pushes a boat.")]}
TEXTS = {
    "v1": "<think>Hm.</think>Here: 0 - 16 seconds, A goat climbs a ramp. 16 - 64 seconds, It eats hay.<|im_end|>",
    "v2": '[{"start": 3, "end": 30, "caption": "She pushes a boat."}, {"start": 30, "e',
}
BINS = {
    "v1": "From 00 to 19, A goat climbs a ramp. From 20 to 79, It eats hay.",
    "v2": "From 10 to 99, She pushes a boat.",
}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *((f"{name}.json events.json", {"soda_c": 1, "dense_cider_d": 10}) for name in ("seconds", "fenced")),
        ("clock.json events.json -m dense,soda_c", {"soda_c": 1, "dense_cider_d": 10}),
        ("fenced.json seconds.json --reference-field generated_cap -m soda_c", {"soda_c": 1}),
        *((f"{name}.json paragraphs.json", {"bleu_4": 1, "cider_d": 10}) for name in ("seconds", "fenced")),
        ("seconds.json paragraphs.json -m paragraph", {"paragraph_cider_d": 10}),
        ("paragraphs.json events.json -m paragraph", {"paragraph_cider_d": 10}),
        ("seconds.json events.json -m cider_d", {"cider_d": 10}),
    ],
)
def test_the_truth_in_any_form_scores_full_marks(score, line, expected):  # noqa: F811
    result = score("times-in-text", line)
    assert_scores(result, expected)
    assert not result.stderr


def test_paragraphs_against_events_get_the_right_advice(score):  # noqa: F811
    assert "use the metric paragraph" in score("times-in-text", "paragraphs.json events.json", status=1).stderr


def test_the_command_needs_the_unit_of_bins(run):
    Path("texts.json").write_text(json.dumps(TEXTS))
    Path("bins.json").write_text(json.dumps(BINS))
    expected = evaluate(EVENTS, REFERENCES).corpus
    for line in ("texts.json", "bins.json --time-unit vtimellm"):
        assert json.loads(run(f"score {line} --json", TRUTH).stdout)["corpus"] == expected
    assert "Name them with --time-unit" in run("score bins.json", TRUTH, status=1).stderr


def test_the_whole_report_is_that_of_the_events():
    assert evaluate(TEXTS, REFERENCES) == evaluate(EVENTS, REFERENCES)


def test_text_without_events_scores_0_and_is_counted():
    with pytest.warns(UserWarning, match="No event was found in the text of 1 of 2"):
        report = evaluate({**TEXTS, "v2": "She pushes a boat."}, REFERENCES)
    assert report.corpus == evaluate({**EVENTS, "v2": []}, REFERENCES).corpus
    assert report.counts["unparsed"] == 1
    assert "She pushes a boat." in report.details["v2"]["soda_c"]


def test_bins_need_a_duration_before_any_text_has_times():
    with pytest.raises(ValueError, match="need the duration of sample 0"):
        SODA_c(unit="vid2seq").update(["nothing yet"], [EVENTS["v1"]])


def test_references_may_be_timed_text_too(tmp_path):
    first, second = "0 - 5 seconds, A man enters.\n5 - 9 seconds, He sits.", "0 - 9 seconds, Someone comes in."
    path = tmp_path / "references.json"
    path.write_text(json.dumps({"a": [f"<answer>{first}</answer>", second]}))
    assert evaluate({"a": first}, path, "segment_f1").corpus["segment_f1"] == 1
    assert evaluate({"a": "A man enters. He sits."}, path, "rouge_l").corpus["rouge_l"] == 1
    with pytest.raises(TypeError, match="a start and an end in seconds"):
        evaluate({"a": first}, {"a": ["<time=1> <time=5> A man enters."]}, "soda_c")


def test_a_paragraph_loses_no_word_for_a_time_in_it():
    timeline = "A bright kitchen is shown, in which a chef is at work.\n[00:00 - 00:10] He cuts."
    predictions = {"a": "A girl hides her eyes. From 1 to 10, she counts.", "b": timeline}
    report = evaluate(predictions, {name: [text] for name, text in predictions.items()}, "paragraph")
    assert report.corpus["paragraph_rouge_l"] == 1


class Writing(Scripted):
    def predict_step(self, batch, batch_idx):
        return self.validation_step(batch, batch_idx)


def batches(texts):
    return loader([{"ids": name, "captions": text} for name, text in texts.items()], 1)


def test_the_callbacks(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, save=False)
    trainer = make_trainer(tmp_path, evaluator, CaptionWriter(tmp_path / "written.json"))
    trainer.validate(Writing(), batches(TEXTS), verbose=False)
    assert evaluator.last_reports["val"] == evaluate(EVENTS, REFERENCES)
    trainer.predict(Writing(), batches(TEXTS))
    assert evaluate(load_predictions(tmp_path / "written.json"), REFERENCES) == evaluate(EVENTS, REFERENCES)


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.CaptionWarning")
def test_nothing_that_a_model_writes_ends_a_run(tmp_path):
    evaluator = CaptionEvaluator(REFERENCES, save=False)
    texts = {"v1": "0 - 12 seconds, A goat. " * 9000, "v2": '[{"start": 1e999, "end": [[['}
    make_trainer(tmp_path, evaluator).validate(Writing(), batches(texts), verbose=False)
    report = evaluator.last_reports["val"]
    assert (report.counts["truncated"], report.counts["unparsed"], report.corpus["dense_recall"]) == (1, 1, 0.25)


def test_a_callback_with_the_clips_of_one_file_names_the_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"is a whole video.*'dense', 'soda_c'"):
        make_trainer(tmp_path, CaptionEvaluator(TRUTH, save=False)).validate(Writing(), batches(TEXTS))
