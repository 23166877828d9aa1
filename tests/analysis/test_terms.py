"""Comparisons, tables, histories and pages go by the same clips, and let only a key that can rank choose."""

import json
import math
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner

from capmetrics_lightning import (
    CLAIR,
    ComparisonWarning,
    CoverageWarning,
    Judge,
    WithheldWarning,
    compare,
    evaluate,
    results_table,
    scores_by_slice,
    write_html_report,
)
from capmetrics_lightning.cli.main import main
from tests.analysis.numbers import Mean, MeanOfPositives, report_of
from tests.support.judges import fields

pytestmark = pytest.mark.filterwarnings("ignore::capmetrics_lightning.CaptionWarning")
KEY = "clair_own_prompt"


def judged(scores, *others):
    """The judge replies with the caption, so that a word is a failure."""
    judge = Judge(lambda prompt: fields(prompt)["Caption"], retries=0)
    return evaluate(list(map(str, scores)), [["a dog"]] * len(scores), [CLAIR(judge), *others])


@pytest.fixture
def history(tmp_path):
    def show(*reports, flags=()):
        for step, report in enumerate(reports):
            report.save(tmp_path / f"val-epoch={step}-step={step}.report.json")
        flags = ["--html", str(tmp_path / "history.html"), *flags]
        result = CliRunner().invoke(main, ["history", str(tmp_path), *flags], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout, result.stderr, (tmp_path / "history.html").read_text(encoding="utf-8")

    return show


@pytest.fixture
def page(tmp_path):
    def write(*reports, **options):
        write_html_report(tmp_path / "page.html", *reports, **options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return write


@pytest.mark.parametrize("others", [(), ("length",)])
def test_a_run_gains_nothing_when_the_judge_refuses_its_worst_clips(history, page, others):
    answered, refused = judged([0] * 4 + [80] * 36, *others), judged(["no"] * 4 + [78] * 36, *others)
    assert (answered.corpus[KEY], refused.corpus[KEY]) == pytest.approx((0.72, 0.78))

    with pytest.warns(CoverageWarning, match="on the 36 clips that every run scored. That leaves out 4: '0'"):
        table = results_table({"answered": answered, "refused": refused}, keys=[KEY])
    assert [(cell.mean, cell.is_best) for cell in table.values()] == [
        (pytest.approx(0.8), True),
        (pytest.approx(0.78), False),
    ]
    assert "is on the 36 clips that every run scored" in table.to_latex()
    assert not any("signature" in note for note in table.notes)
    assert compare(answered, refused)[KEY].difference == pytest.approx(-0.02)
    assert re.findall(r'number score">(.*?)<', page(answered, refused))[:2] == ["0.8000", "0.7800"]

    shown, warned, _ = history(refused, answered, refused)
    assert f"Best {KEY}: 0.800000 at epoch 1" in shown
    assert "on the 36 clips" in warned


def test_a_clip_that_any_seed_skipped_counts_for_none():
    def run(*first):
        return report_of([*first, *[1] * 58], Mean, MeanOfPositives)

    table = results_table({"a": [run(-1, 61), run(31, 31)], "b": [run(61, -1), run(1, 1)]})
    assert [table[system, "positives"].mean for system in "ab"] == [1, 1]
    assert [table[system, "mean"].mean for system in "ab"] == pytest.approx([119 / 60, 89 / 60])


def test_clips_that_a_runs_only_metric_skipped_are_not_other_clips(history):
    runs = [report_of(rows, MeanOfPositives) for rows in ([1, 4, 4], [-1, 3, 4])]
    assert [cell.mean for cell in results_table({"a": runs[0], "b": runs[1]}).values()] == [4, 3.5]
    assert compare(*runs)["positives"].difference == -0.5
    assert "4.000000 at epoch 1" in history(runs[1], runs[0], runs[1])[0]
    with pytest.raises(ValueError, match="different clips"):
        compare(report_of([1] * 4, MeanOfPositives), runs[1])


def test_passes_that_share_few_clips_have_no_best(history):
    passes = [
        report_of([-1 if clip // 3 == step else step + 1 for clip in range(10)], MeanOfPositives) for step in range(3)
    ]
    assert "No epoch is the best by positives, since the runs share less than half" in history(*passes)[0]


def two_runs(words):
    """The second is far better by both keys, but ``words`` more words take CIDEr-D under 0.001."""
    references = {f"v{number}": [f"a dog runs to tree{number}"] for number in range(60)}
    captions = ({clip: texts[0][:end] + " on" * words for clip, texts in references.items()} for end in (5, None))
    return [evaluate(run, references, ["cider_d", "rouge_l"]) for run in captions]


def of_release(version, report, **changes):
    return replace(report, signature={**report.signature, "version": version}, **changes)


def revised(report):
    metrics = report.signature["metrics"]
    metrics = {**metrics, "cider_d": {**metrics["cider_d"], "revision": 99}}
    return replace(report, signature={**report.signature, "metrics": metrics})


UNRANKED = {
    "as the reports say": (lambda: [of_release("0.2.0", run) for run in two_runs(30)], "cannot rank"),
    "as one says": (lambda: [of_release("0.2.0", run) for run in (two_runs(30)[0], two_runs(0)[1])], "cannot rank"),
    "in release 0.1": (lambda: [of_release("0.1.0", run, cannot_rank={}) for run in two_runs(30)], "cannot rank"),
    "across revisions": (lambda: [of_release("0.2.0", two_runs(0)[0]), revised(two_runs(0)[1])], "revisions"),
}


@pytest.mark.parametrize("case", UNRANKED)
def test_a_key_that_cannot_rank_chooses_nothing(history, page, case):
    make, reason = UNRANKED[case]
    runs = make()
    with pytest.warns(ComparisonWarning, match=reason):
        table = results_table(dict(zip("ab", runs, strict=True)))
    for cell in (table["a", "cider_d"], table["b", "cider_d"]):
        assert (cell.is_best, cell.verdict, math.isnan(cell.p_value)) == (False, "", True)
    assert table["a", "rouge_l"].is_best or table["b", "rouge_l"].is_best
    assert "CIDEr-D has no marks, since" in table.to_markdown()

    found = compare(*runs)
    assert all(map(math.isnan, (found["cider_d"].p_value, found["cider_d"].low, found["cider_d"].high)))
    assert (found["rouge_l"].p_value < 0.01, reason in repr(found)) == (True, True)

    written = page(*runs)
    assert len(re.findall('<span class="(?:better|worse)"', written)) == 1
    assert ('"headline":"rouge_l"' in written, reason in written, "nan" in written.split("<script")[0]) == (
        True,
        True,
        False,
    )

    assert "Best rouge_l" in history(*runs)[0]
    shown, warned, written = history(*runs, flags=["--headline", "cider_d"])
    assert ("Best" in shown, reason in warned, written.count('class="best"')) == (False, True, 1)


def test_one_wordy_pass_leaves_a_history_its_best_epoch(history):
    wrong, right = (of_release("0.2.0", run) for run in two_runs(0))
    wordy = replace(right, cannot_rank={"cider_d": "cider_d cannot rank these captions."})
    assert re.search(r"Best cider_d: [\d.]+ at epoch 2", history(wordy, wrong, right)[0])


def test_wrong_captions_that_score_nothing_can_still_be_ranked():
    wrong, right = (of_release("0.2.0", run) for run in two_runs(0))
    assert wrong.corpus["cider_d"] == 0
    assert results_table({"wrong": wrong, "right": right})["right", "cider_d"].verdict == "better"


def test_a_slice_keeps_what_cannot_rank():
    assert "cider_d" in scores_by_slice(two_runs(30)[1], lambda clip: "all")["all"].cannot_rank


@pytest.mark.parametrize(("changes", "reason"), [({}, "failed on 10 of 10"), ({"withheld": {}}, "does not say why")])
def test_a_withheld_metric_is_shown_with_its_reason(history, page, changes, reason):
    up, down = judged([50] * 10, "length"), replace(judged(["no"] * 10, "length"), **changes)
    with pytest.warns(WithheldWarning, match=f"{KEY} is withheld in down.*{reason}"):
        table = results_table({"up": up, "down": down})
    assert (("down", "", KEY) in list(table), reason in str(table)) == (False, True)
    assert list(results_table({"down": down}, keys=[KEY, "length"])) == [("down", "", "length")]
    assert compare(up, down).left_out == {KEY: "it is withheld"}
    assert reason in page(down)
    assert reason in page(up, down)
    shown, warned, written = history(down, up)
    assert (f"Best {KEY}: 0.500000 at epoch 1" in shown, reason in warned, reason in written) == (True, True, True)


def test_a_run_without_any_score_is_explained(history, page):
    down = judged(["no"] * 10)
    for show in (lambda: page(down), lambda: results_table({"down": down})):
        with pytest.raises(ValueError, match="failed on 10 of 10"):
            show()
    assert "failed on 10 of 10" in history(down, flags=["--clip", "0"])[1]
    (series,) = json.loads(history(down, flags=["--json"])[0])["series"]
    assert (series["best"], list(series["passes"][0]["withheld"])) == (None, [KEY])
