"""Input that could pass for something else."""

import json
from pathlib import Path

import pytest

from capmetrics_lightning import DocumentFrequencies
from tests.cli.conftest import HALF, REFERENCES


@pytest.mark.parametrize("field", ["predicted", "gen_caption", "model_output", "response"])
def test_a_caption_field_beside_a_models_output_is_not_guessed(run, field):
    rows = [{"video_id": name, "caption": REFERENCES[name][0], field: HALF[name], "genre": "x"} for name in HALF]
    Path("both.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert f"'caption', '{field}' could hold" in run("score both.jsonl refs.json -m rouge_l", status=1).stderr
    chosen = run(f"score both.jsonl refs.json -m rouge_l --json --prediction-field {field}")
    assert json.loads(chosen.stdout)["corpus"] == {"rouge_l": 0.5}


def test_only_a_word_for_true_turns_an_option_on(run):
    line = "score half.json refs.json -m rouge_s --json --set rouge_s.unigrams="
    assert list(json.loads(run(line + "no").stdout)["corpus"]) == ["rouge_s"]
    assert list(json.loads(run(line + "yes").stdout)["corpus"]) == ["rouge_su"]
    assert "must be true or false" in run(line + "never", status=1).stderr


def test_references_that_a_saved_report_was_not_scored_against_are_pointed_out(run):
    run("score half.json refs.json -m rouge_l --save half.report")
    Path("other.json").write_text(json.dumps({name: [f"something else of {name}"] for name in REFERENCES}))
    assert "other references" not in run("report half.report refs.json").stderr
    assert "other references" in run("report half.report other.json").stderr
    assert "other references" in Path("report.html").read_text(encoding="utf-8")


def test_the_page_says_that_clips_were_left_out(run):
    Path("some.json").write_text(json.dumps(dict(list(HALF.items())[:60])))
    run("report some.json refs.json -m rouge_l")
    assert "40 clips with references" in Path("report.html").read_text(encoding="utf-8")


def test_predicted_events_with_the_same_times(run):
    Path("timed.json").write_text(json.dumps({"v": {"duration": 9, "timestamps": [[0, 2]], "sentences": ["a dog"]}}))
    events = [{"timestamp": [0, 2], "sentence": sentence} for sentence in ("a dog", "cats")]
    Path("events.json").write_text(json.dumps({"results": {"v": events}}))
    line = "score events.json timed.json -m rouge_l --json"
    assert "--keep-first" in run(line, status=1).stderr
    assert json.loads(run(f"{line} --keep-first").stdout)["corpus"] == {"rouge_l": 1}


def test_preparing_fails_where_nothing_can_be_kept(run, monkeypatch):
    monkeypatch.setenv("CAPMETRICS_CACHE", "refs.json/below")
    DocumentFrequencies.coco_val.cache_clear()
    assert "Cannot write the cache file" in run("prepare frequencies", status=1).stderr
