import json
from pathlib import Path

import pytest

from capmetrics_lightning import Fidelity
from capmetrics_lightning.scoring.requirements import Readiness
from tests.cli.conftest import PERFECT


def differences(result):
    return json.loads(result.stdout)["differences"]


def test_files_and_saved_reports_compare_alike(run):
    expected = differences(run("compare half.json perfect.json refs.json -m rouge_l --json"))
    # No swap of 50 better captions is as extreme as the truth, so p is the least that 1000 draws can give.
    assert (expected["rouge_l"]["difference"], expected["rouge_l"]["p_value"]) == pytest.approx((0.5, 1 / 1001))
    for name in ("half", "perfect"):
        run(f"score {name}.json refs.json -m rouge_l --save {name}.report")
    assert differences(run("compare half.report perfect.report --json")) == expected
    assert differences(run("compare half.report perfect.json refs.json --json")) == expected
    row = run("compare half.report perfect.report --x100").stdout.splitlines()[2]
    assert row.split()[:4] == ["rouge_l", "50.00", "100.00", "+50.00"]
    assert r"perfect & 100.0 \\" in run("compare half.report perfect.report --x100 --digits 1 --latex").stdout
    assert "no effect" in run("compare half.report perfect.report -m bleu", status=1).stderr
    other_settings = run("compare half.report perfect.json refs.json --set rouge_l.beta=1")
    assert "beta of rouge_l is 1.2 against 1.0" in other_settings.stderr


def test_runs_of_different_clips_are_scored_on_the_shared_ones(run):
    Path("most.json").write_text(json.dumps(dict(list(PERFECT.items())[:80])))
    assert "Pass --intersect" in run("compare half.json most.json refs.json -m cider_d", status=1).stderr
    result = run("compare half.json most.json refs.json -m cider_d --intersect --json")
    assert differences(result)["cider_d"]["clips"] == 80
    assert json.loads(result.stdout)["a"]["signature"] == json.loads(result.stdout)["b"]["signature"]
    assert "half.json: 20 predictions" in json.loads(result.stdout)["notes"][0]


def test_the_page_of_several_systems_has_their_names_and_a_floor(run):
    Path("empty.json").write_text(json.dumps(dict.fromkeys(PERFECT, "nothing")))
    run("report half.json perfect.json empty.json --references refs.json -m rouge_l")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "perfect is best by rouge_l, with 1.0000 against 0.5000 for half" in page
    assert "perfect beats a blind caption" in page
    for name in ("half", "perfect", "empty"):
        run(f"score {name}.json refs.json -m rouge_l --save {name}.report.json")
    run("report half.report.json perfect.report.json empty.report.json --baseline empty.report.json")
    assert '["empty","half","perfect"]' in Path("report.html").read_text(encoding="utf-8")
    assert "2 names for 1 runs" in run("report half.report.json --names a,b", status=2).stderr


def test_a_second_system_is_not_taken_for_references(run):
    for metrics in ("", "-m rouge_l"):
        assert "--references" in run(f"report half.json perfect.json refs.json {metrics}", status=1).stderr


def test_references_that_may_be_predictions_are_named_and_other_clips_are_refused(run):
    assert "perfect.json is taken for the references" in run("report half.json perfect.json -m rouge_l").stdout
    Path("few.json").write_text(json.dumps(dict(list(PERFECT.items())[1:])))
    assert "some lack 'v0'" in run("report half.json few.json -r refs.json", status=1).stderr


def test_the_default_page_says_why_it_lists_no_errors(run, monkeypatch):
    monkeypatch.setattr(Fidelity, "readiness", lambda: Readiness("not installed", "Install this."))
    assert "fidelity cannot run. Install this." in run("report half.json -r refs.json --no-floor").stdout


def test_the_page_of_one_run_and_of_two(run):
    run("report half.json refs.json -m rouge_l")
    assert "two cats" in Path("report.html").read_text()
    run("score half.json refs.json -m rouge_l --save old.json")
    run("report perfect.json refs.json --baseline old.json -o pair.html --title Ablation")
    page = Path("pair.html").read_text()
    assert "Ablation" in page
    assert '["old","perfect"]' in page
