import json
from pathlib import Path

import pytest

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


def test_the_page_of_one_run_and_of_two(run):
    run("report half.json refs.json -m rouge_l")
    assert "two cats" in Path("report.html").read_text()
    run("score half.json refs.json -m rouge_l --save old.json")
    run("report perfect.json refs.json --baseline old.json -o pair.html --title Ablation")
    page = Path("pair.html").read_text()
    assert "Ablation" in page
    assert '["old","perfect"]' in page
