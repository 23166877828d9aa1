import json
import re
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


def test_published_rows(run):
    Path("papers.csv").write_text("Method,Year,ROUGE-L\nCafé,2022,62.1\n", encoding="cp1252")
    line = "table ours=half.json -r refs.json -m rouge_l --published papers.csv --encoding cp1252"
    result = run(f"{line} --x100 --digits 2")
    assert result.stdout.splitlines()[1:3] == ["Café (published)  62.1", "ours              50.00"]
    assert "'Year' are left out" in result.stderr
    shown = json.loads(run(f"{line} --json").stdout)
    cells = [(cell["mean"], cell["is_published"], cell["p_value"], cell["files"]) for cell in shown["cells"]]
    assert cells == [(0.621, True, None, ["papers.csv"]), (0.5, False, None, ["half.json"])]
    assert "not recomputed here" in shown["notes"][-1]
    assert "is a published row" in run(f"{line} --baseline Café", status=2).stderr
    assert "would replace" in run(f"{line} --csv papers.csv", status=2).stderr
    Path("papers.csv").write_text("system,ROUGE-L\nP,0.621\n")
    assert "pass --published-scale 1," in run(line, status=1).stderr
    assert "P (published)  62.1" in run(f"{line} --published-scale 1 --x100").stdout
    Path("papers.csv").write_text("system,data set,ROUGE-L\nP,A,62.1\nP,B,77.5\n")
    assert "ours@'A'=FILES" in run(line, status=1).stderr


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


def history_page(run):
    run("history logs --html page.html")
    return Path("page.html").read_text(encoding="utf-8")


def test_seeds_share_a_chart_and_lone_points_get_none(run):
    for folder, rights in (("logs/a", (10, 60, 40)), ("logs/b&c", (35, 20))):
        save_epochs(folder, rights=rights)
        save_epochs(folder, "test", rights[:1])
    page = history_page(run)
    assert re.findall("<h2>(.*)</h2>", page) == ["val", "test"]
    assert page.count("<svg") == 1
    assert '<span class="run run1">b&amp;c</span>' in page
    # The second run's best, 0.35 at the first step, lies halfway between the first run's 0.1 and 0.6.
    assert '<circle cx="6.0%" cy="50.0%" r="5" class="best">' in page.partition('<g class="run1">')[2]
    assert ".legend {" in page


def test_colours_repeat_after_eight_runs(run):
    for seed in range(9):
        save_epochs(f"logs/{seed}", rights=(seed, 50))
    assert re.findall('<g class="(.*)">', history_page(run))[-2:] == ["run7", "run0 dashed"]


def test_runs_on_other_data_get_charts_of_their_own(run):
    save_epochs("logs/a")
    for step in (1, 2):
        other = evaluate(PERFECT, {name: ["a dog"] for name in PERFECT}, ["rouge_l"])
        save_pass("logs/b", "val", replace(other, epoch=step, step=step))
    page = history_page(run)
    assert page.count("<svg") == 2
    assert "val in b is shown apart from val in a" in page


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
