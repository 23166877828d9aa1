"""Timed events on the command line."""

import json
from pathlib import Path

import pytest

from capmetrics_lightning import Event
from tests.metrics.dense.videos import PREDICTIONS, TRUTH, assert_expected, write_annotation, write_submission


@pytest.fixture(autouse=True)
def files(run):
    for path, names in (("one.json", "ab"), ("two.json", "cd"), ("all.json", "abcd")):
        write_annotation(Path(path), {name: TRUTH[name] for name in names})
    write_submission(Path("run.json"), PREDICTIONS)
    write_submission(Path("truth.json"), TRUTH)


def corpus(result):
    return json.loads(result.stdout)["corpus"]


def test_several_files_are_scored_by_the_protocols(run):
    result = run("score run.json one.json two.json --json --intervals")
    assert_expected(corpus(result))
    assert list(json.loads(result.stdout)["signature"]["metrics"]) == ["dense", "soda_c"]
    assert "1 of 4 videos with references have no prediction: 'd'. They score 0" in result.stderr
    assert "--intersect" in result.stderr
    assert_expected(corpus(run("score run.json all.json -m paragraph --json")))
    assert corpus(run("score run.json one.json two.json --intersect --json"))["dense_recall"] == 0.5


def test_one_file_gives_clips_unless_the_predictions_have_their_own_times(run):
    assert corpus(run("score truth.json all.json --json"))["rouge_l"] == 1
    write_submission(Path("own.json"), {"a": [Event(0, 6, "a dog runs home")]})
    assert corpus(run("score own.json all.json --json"))["dense_precision"] == 0.5 / 4
    assert corpus(run("score own.json all.json --json --set dense.thresholds=[0.5]"))["dense_precision"] == 1 / 4


def test_saved_reports_are_compared_and_shown(run):
    run("score run.json one.json two.json --save saved.json --csv rows.csv --slices caption_length")
    assert "[0.00 to 10.00] a cat runs home" in Path("rows.csv").read_text()
    for first in ("run.json", "saved.json"):
        result = run(f"compare {first} truth.json one.json two.json --json")
        assert json.loads(result.stdout)["differences"]["dense_recall"]["difference"] == 1 - 1.5 / 4
        assert "other references" not in result.stderr
    run("report saved.json one.json two.json --baseline truth.json")
    assert "the goat sleeps there" in Path("report.html").read_text()
    assert "other references" in run("report saved.json one.json").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score run.json one.json two.json -m bleu", "only the metrics for timed events take"),
        ("score half.json refs.json refs.json", "only the metrics for timed events take"),
        ("score run.json all.json -m dense,bleu", "cannot share a report"),
        ("score half.json refs.json -m dense", "dense needs references with times"),
        ("score half.json refs.json --time-unit 100", "--time-unit applies to none"),
        ("score run.json -m soda_c", "soda_c needs references"),
    ],
)
def test_mistakes(run, line, message):
    assert message in run(line, status=1).stderr
