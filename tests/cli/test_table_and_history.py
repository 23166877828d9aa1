import json
from dataclasses import replace
from pathlib import Path

import fsspec
import pytest

from capmetrics_lightning import evaluate
from capmetrics_lightning.evaluation.pass_files import save_pass
from tests.cli.conftest import PERFECT, REFERENCES


def captions(right, wrong="two cats"):
    """ROUGE-L is ``right / 100``."""
    return {name: text if number < right else wrong for number, (name, text) in enumerate(PERFECT.items())}


@pytest.fixture
def seeds(run):
    for name, rights in (("ours", (70, 75, 80)), ("base", (20, 25, 30))):
        for seed, right in enumerate(rights):
            Path(f"{name}_{seed}.json").write_text(json.dumps(captions(right)))


def test_a_table_from_patterns(run, seeds):
    line = "table ours='ours_*.json' base='base_*.json' --references refs.json -m bleu,rouge_l --keys rouge_l"
    result = run(f"{line} --x100 --csv cells.csv")
    assert result.stdout.splitlines()[:3] == ["      ROUGE-L", "ours  *75.0 ± 5.0†", "base  25.0 ± 5.0"]
    assert not result.stderr
    assert "ours,,rouge_l,0.75," in Path("cells.csv").read_text()
    assert "\\textbf{0.750}" in run(f"{line} --latex").stdout
    assert "| base | 0.250 ± 0.050‡ |" in run(f"{line} --markdown --baseline ours").stdout


def test_data_sets_splits_and_saved_reports(run, seeds):
    rows = [{"id": name, "split": "test", "caption": texts} for name, texts in REFERENCES.items()]
    Path("splits.json").write_text(json.dumps([*rows, {"id": "x", "split": "train", "caption": "rain"}]))
    run("score perfect.json refs.json -m rouge_l --save best-epoch=1.json")
    result = run(
        "table a@A=base_0.json a@A=base_1.json b@A=best-epoch=1.json a@B='ours_?.json' -m rouge_l --json "
        "-r A=refs.json -r 'B=splits.json#test'"
    )
    cells = [(cell["system"], cell["data_set"], cell["mean"]) for cell in json.loads(result.stdout)["cells"]]
    assert cells == [("a", "A", pytest.approx(0.225)), ("a", "B", pytest.approx(0.75)), ("b", "A", 1)]


@pytest.mark.parametrize(
    ("line", "message", "status"),
    [
        ("half.json", "needs a system's name", 2),
        ("a='none_*.json'", "No file matches 'none_*.json'", 1),
        ("a=half.json b@B=half.json", "of every system", 2),
        ("a@A=half.json a@B=half.json -r refs.json", "must start with one of A=, B=", 2),
        ("a=half.json -r refs.json --csv half.json", "would replace", 2),
        ("a=half.json -m rouge_l", "--references", 1),
    ],
)
def test_wrong_tables(run, line, message, status):
    assert message in run(f"table {line}", status=status).stderr


def save_epochs(folder, label="val", rights=(10, 60, 40), wrong="two cats"):
    for epoch, right in zip((2, 9, 10), rights, strict=False):
        report = evaluate(captions(right, wrong), REFERENCES, ["rouge_l"])
        save_pass(folder, label, replace(report, epoch=epoch, step=10 * epoch))


def test_history(run):
    save_epochs("logs/version_0/captions", wrong="<script>\x1b[2J")
    save_epochs("logs/version_0/captions", "test", [99])
    result = run("history logs --clip v50 --html page.html")
    assert result.stdout.count("Best") == 1
    assert "Best rouge_l: 0.600000 at epoch 9, step 90 (logs/version_0/captions/val-epoch=9" in result.stdout
    assert "\x1b" not in result.stdout
    _, val = json.loads(run("history logs --clip v50 --json").stdout)["series"]
    assert [(one["epoch"], one["samples"]["v50"]["rouge_l"]) for one in val["passes"]] == [(2, 0), (9, 1), (10, 0)]
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    # The highest score is at the top, at seven eighths of the steps.
    assert '<circle cx="83.0%" cy="6.0%" r="5" class="best">' in page
    assert "ids are such as 'v0'" in run("history logs --clip 50", status=1).stderr
    Path("empty").mkdir()
    assert "no report of a callback" in run("history empty", status=1).stderr


def test_a_pass_on_other_clips_is_not_the_best_and_a_damaged_one_is_left_out(run):
    save_epochs("logs")
    few = evaluate({"v0": PERFECT["v0"]}, REFERENCES, ["rouge_l"], intersect=True)
    save_pass("logs", "val", replace(few, epoch=10, step=100))
    Path("logs/val-epoch=11-step=110.report.json").write_text("{")
    result = run("history logs")
    assert "at epoch 9" in result.stdout
    assert "It cannot be the best" in result.stderr
    assert "A pass is left out" in result.stderr


def test_urls(run):
    save_epochs("memory://run/captions")
    assert "at epoch 9" in run("history memory://run").stdout
    assert "0.367 ± 0.252" in run("table a='memory://run/captions/*.report.json'").stdout
    fsspec.filesystem("memory").rm("/run", recursive=True)


def test_score_shows_a_saved_report_as_it_is(run):
    run("score half.json refs.json -m rouge_l --save saved.json")
    shown = json.loads(run("score saved.json --intervals --json").stdout)
    assert (shown["corpus"], list(shown["intervals"])) == ({"rouge_l": 0.5}, ["rouge_l"])
    assert list(json.loads(run("score saved.json -m length --json").stdout)["corpus"]) == ["length"]
