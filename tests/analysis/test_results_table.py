import csv
import math

import numpy as np
import pytest
from scipy import stats

from capmetrics_lightning import CaptionLength, RougeL, evaluate, results_table
from capmetrics_lightning.analysis.reduction import Reducer
from capmetrics_lightning.analysis.resampling import Resampling
from capmetrics_lightning.analysis.results.significance import holm, p_values
from capmetrics_lightning.analysis.results.table import heading
from capmetrics_lightning.scoring.report import Statistics

REFERENCES = {f"v{number}": ["a dog"] for number in range(100)}


def captions(right):
    """ROUGE-L is ``right / 100``."""
    return {name: "a dog" if number < right else "two grey cats" for number, name in enumerate(REFERENCES)}


def runs(*rights, metrics=("rouge_l",)):
    return [evaluate(captions(right), REFERENCES, list(metrics)) for right in rights]


def scorers(scores):
    """From ``[seeds, clips, keys]``, for a metric whose scores are means."""
    keys = list(map(str, range(scores.shape[2])))
    return [Reducer(Statistics("mean", keys, dict(enumerate(seed))), RougeL) for seed in scores]


@pytest.fixture(scope="module")
def table():
    systems = {"ours": runs(70, 80, 90), "base": runs(40, 45, 50), "[a&b|c]": runs(2, 4, 6), "=same": runs(42, 46, 47)}
    return results_table(systems)


def test_cells(table):
    ours = table["ours", "rouge_l"]
    assert (ours.mean, ours.deviation, ours.seeds) == pytest.approx((0.8, 0.1, 3))
    assert [(cell.is_best, cell.verdict) for cell in table.values()] == [
        (True, "better"),
        (False, ""),
        (False, "worse"),
        (False, ""),
    ]
    assert math.isnan(table["base", "", "rouge_l"].p_value)
    assert table["=same", "rouge_l"].p_value == 1
    assert (table.baseline, table.notes) == ("base", [])


def test_the_written_forms_keep_names_as_text(table):
    assert "ours     *0.800 ± 0.100†" in str(table)
    assert "| ours | **80.0** ± 10.0† |\n| base | 45.0 ± 5.0 |\n| \\[a\\&b\\|c\\] |" in table.to_markdown(x100=True)
    latex = table.to_latex(digits=2)
    assert "\\toprule\nSystem & ROUGE-L \\\\\n\\midrule\n{ours} & \\textbf{0.80} $\\pm$ 0.10$^\\dagger$ \\\\" in latex
    assert r"{{[}a\&b\textbar{}c{]}} & 0.04 $\pm$ 0.02$^\ddagger$" in latex
    assert "correction for 3 tests" in latex
    assert "[a&amp;b|c]" in table._repr_html_()
    rows = list(csv.DictReader(table.to_csv().splitlines()))
    assert (rows[3]["system"], rows[1]["p_value"], float(rows[0]["mean"])) == ("'=same", "", pytest.approx(0.8))
    assert table.to_pandas()["verdict"].tolist() == ["better", "", "worse", ""]


def test_headings_keep_the_suffix_that_says_a_score_is_not_the_published_one():
    keys = ["bleu_4", "cider_d", "soda_c_recall", "dense_meteor", "clair_own_prompt", "spice_approx", "my_spices"]
    expected = ["BLEU-4", "CIDEr-D", "SODA_c recall", "dense METEOR", "CLAIR own prompt", "SPICE approx", "my_spices"]
    assert list(map(heading, keys)) == expected


def test_few_clips_are_not_tested():
    a, b = (evaluate([caption] * 3, [["a dog"]] * 3, ["rouge_l"]) for caption in ("two cats", "a dog"))
    with pytest.warns(UserWarning, match="fewer than 50 clips is not tested|with one run"):
        cell = results_table({"a": a, "b": b})["b", "rouge_l"]
    assert (cell.is_best, cell.verdict, math.isnan(cell.p_value)) == (True, "", True)


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_without_noise_from_clips_it_is_welchs_test():
    first, second = [0.30, 0.34, 0.35], [0.36, 0.45, 0.41, 0.39]
    sides = [scorers(np.tile(np.array(side)[:, None, None], (1, 60, 1))) for side in (first, second)]
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert p_values(*sides, Resampling(0.95, 100, 0)) == pytest.approx([expected])


def test_with_one_seed_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 80, 5))
    found = p_values(scorers(first), scorers(second), Resampling(0.95, 20_000, 0))
    assert found == pytest.approx(stats.ttest_rel(first[0], second[0]).pvalue, abs=0.005)


@pytest.mark.parametrize("spread", [0, 0.15, 1])
def test_false_positives_and_power(spread):
    # Each key is a trial. A score has a part of the system's luck with the clip, of the seed, and of both.
    generator, trials = np.random.default_rng(0), 2000
    luck, seeds = generator.normal(size=(2, 1, 100, trials)), generator.normal(0, spread, (2, 3, 1, trials))
    first, second = luck + seeds + generator.normal(size=(2, 3, 100, trials))
    error = math.sqrt(2 * (1 / 100 + spread**2 / 3 + 1 / 300))
    null, real = (p_values(scorers(first), scorers(second + gap), Resampling(0.95, 300, 0)) for gap in (0, 4 * error))
    assert 0.02 < np.mean(null <= 0.05) < 0.06
    assert np.mean(real <= 0.05) > 0.75


def test_data_sets_from_predictions_and_files(tmp_path):
    for seed, report in enumerate(runs(60, 70)):
        report.save(tmp_path / f"ours_{seed}.json")
    systems = {
        "first": {"A": [captions(10), captions(20)], "B": [captions(30), captions(40)]},
        "second": {"A": tmp_path / "ours_*.json"},
    }
    table = results_table(systems, {"A": REFERENCES, "B": REFERENCES}, ["rouge_l"])
    assert [cell.mean for cell in table.values()] == pytest.approx([0.15, 0.35, 0.65])
    assert r"\multicolumn{1}{c}{B} \\" + "\n" + r"\cmidrule(lr){2-2}\cmidrule(lr){3-3}" in table.to_latex()
    assert r"& - \\" in table.to_latex()


def test_less_may_be_better_and_some_scores_have_no_best():
    class Brevity(CaptionLength):
        higher_is_better = False

    metrics = [Brevity(name="brevity"), "length"]
    table = results_table({"a": runs(10, 11, 12, metrics=metrics), "b": runs(90, 91, 92, metrics=metrics)})
    assert (table["b", "brevity"].is_best, table["b", "brevity"].verdict) == (True, "better")
    assert not any(cell.is_best or cell.verdict for place, cell in table.items() if place.key == "length")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: runs(50), "with one run"),
        (lambda: runs(50, 50), r"\(run 1\) and other \(run 2\) have the same captions"),
        (lambda: runs(50, 60, metrics=[RougeL(tokenizer="none")]), "signatures of.*'ptb' against 'none'"),
    ],
)
def test_warnings_stay_as_notes(other, message):
    with pytest.warns(UserWarning, match=message) as caught:
        table = results_table({"base": runs(10, 20), "other": other()})
    assert table.notes == [str(warning.message) for warning in caught]


@pytest.mark.filterwarnings("ignore")
def test_other_clips_are_refused_or_left_out():
    half = evaluate(dict(list(captions(10).items())[:50]), REFERENCES, ["rouge_l"], intersect=True)
    systems = {"whole": runs(40), "half": half}
    with pytest.raises(ValueError, match=r"whole has 50 that another lacks.*intersect=True"):
        results_table(systems)
    assert [cell.mean for cell in results_table(systems, intersect=True).values()] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    ("options", "message"), [({"baseline": "b"}, "none of the systems"), ({"keys": ["cider"]}, r"\['rouge_l'\]")]
)
def test_unknown_names(options, message):
    with pytest.raises(ValueError, match=message):
        results_table({"a": runs(1)}, **options)
