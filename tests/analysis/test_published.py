import csv
import math

import pytest

from capmetrics_lightning import evaluate, results_table
from capmetrics_lightning.support.warning_types import InputWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*with one run")

SWIN = {"SwinBERT": {"CIDEr": 53.8, "ROUGE-L": 62.1}}


def run(right, metrics=("rouge_l", "cider_d")):
    """ROUGE-L is ``right / 100`` and CIDEr-D ten times that."""
    texts = [f"a{number} b{number} c{number} d{number}" for number in range(100)]
    return evaluate(texts[:right] + ["two cats"] * (100 - right), [[text] * 2 for text in texts], list(metrics))


@pytest.fixture(scope="module")
def systems():
    return {"base": [run(10)], "ours": [run(40)]}


def test_published_rows_stand_first_and_change_nothing_else(systems):
    table, without = results_table(systems, published=SWIN), results_table(systems)
    cell = table["SwinBERT", "cider_d"]
    assert (cell.mean, cell.is_published, cell.verdict) == (0.538, True, "")
    assert math.isnan(cell.p_value)
    assert [repr(table[place]) for place in without] == list(map(repr, without.values()))
    assert table.to_markdown(x100=True).splitlines()[:5] == [
        "| System | ROUGE-L | CIDEr-D |",
        "| --- | ---: | ---: |",
        "| SwinBERT (published) | 62.1 | 53.8 |",
        "| base | 10.0 | 100.0 |",
        "| ours | **40.0**† | **400.0**† |",
    ]
    assert "{SwinBERT (published)} & 0.621 & 0.538 \\\\\n\\midrule\n{base}" in table.to_latex()
    for text in (table.to_text(), table.to_markdown(), table.to_latex(), table.to_csv(), table._repr_html_()):
        assert "not recomputed here" in text
    assert [row["is_published"] for row in csv.DictReader(table.to_csv().splitlines())] == ["True"] * 2 + ["False"] * 4


@pytest.mark.parametrize(
    ("given", "scale", "form", "shown"),
    [
        (62.1, None, {"digits": 5}, "0.621"),
        (62.1, None, {"x100": True, "digits": 3}, "62.1"),
        (62, None, {"x100": True}, "62"),
        ("62.10", None, {"x100": True, "digits": 3}, "62.10"),
        ("62,18", None, {"x100": True}, "62.2"),
        (0.62, 1, {"x100": True}, "62"),
        ("62.1 %", 1, {}, "0.621"),
        ("0.9%", None, {}, "0.009"),
        (0, None, {}, "0.00"),
    ],
)
def test_scales_and_digits(systems, given, scale, form, shown):
    table = results_table(systems, published={"P": {"R": given, "C": "-"}}, published_scale=scale)
    assert table.to_text(**form).splitlines()[1].split() == ["P", "(published)", shown, "-"]


@pytest.mark.parametrize(
    ("scores", "scale", "message"),
    [
        ({"ROUGE-L": 0.621}, None, r"published\['P'\]: 'ROUGE-L' of 'P' is 0.621, which may not be times 100"),
        ({"ROUGE-L": 62.1, "CIDEr": 1.2}, None, "is 1.2, which may not be times 100"),
        ({"ROUGE-L": 62.1}, 1, "runs from 0 to 1\\."),
        ({"CIDEr": 53.8}, 1, "runs from 0 to 10\\."),
        ({"ROUGE-L": 621}, 100, "runs from 0 to 100\\."),
        ({"ROUGE-L": -5}, None, "runs from 0 to 100\\."),
        *(({"CIDEr": text}, 100, "plain number") for text in ("53.8*", "1,234", math.inf, True, [53.8], "5_3")),
        ({"CIDEr": 53.8, "cider_d": 53.8}, None, "both mean cider_d"),
        ({"BLEU": 41.9}, None, "No published score fits.*'BLEU'"),
        ({"CIDEr": 53.8}, 10, "must be 100 or 1"),
    ],
)
def test_wrong_scores(systems, scores, scale, message):
    with pytest.raises(ValueError, match=message):
        results_table(systems, published={"P": scores}, published_scale=scale)


def test_a_stated_scale_that_is_far_from_ours_gets_a_note(systems):
    with pytest.warns(InputWarning, match="read as 0.0062, far from the 0.4 "):
        results_table(systems, published={"P": {"ROUGE-L": 0.62}}, published_scale=100)


def test_a_count_is_not_divided_unasked():
    systems = {"ours": [run(100, ["length"])]}
    for length in (9.8, 98):
        with pytest.raises(ValueError, match="may not be times 100"):
            results_table(systems, published={"P": {"Length": length}})
    assert results_table(systems, published={"P": {"Length": 9.8}}, published_scale=1)["P", "length"].mean == 9.8


@pytest.mark.parametrize("name", ["B@4", "B-4", "Bleu_4", "BLEU4", "BLEU@4 ↑", "bleu_4"])
def test_spellings(name):
    assert results_table({"ours": [run(40, ["bleu"])]}, published={"P": {name: 41.9}})["P", "bleu_4"].mean == 0.419


def test_what_does_not_fit_is_named():
    systems = {"ours": {"MSR-VTT": [run(40, ["rouge_l", "cider_r"])], "MSVD": [run(30, ["rouge_l"])]}}
    published = {"P": {"msrvtt": {"R": 62.1, "CIDEr": 53.8, "Year": 2022}, "VATEX": {"R": 53.2}}, "Q": {"MSVD": {}}}
    with pytest.warns(InputWarning):
        table = results_table(systems, published=published)
    assert [place for place, cell in table.items() if cell.is_published] == [("P", "MSR-VTT", "rouge_l")]
    for name in ("'CIDEr', 'Year' are left out", "'VATEX' are left out", "'Q' is left out"):
        assert name in " ".join(table.notes)
    with pytest.raises(ValueError, match="needs a data set"):
        results_table(systems, published=SWIN)


def test_a_table_whose_data_set_has_no_name(systems):
    assert "Published rows, on MSVD," in results_table(systems, published={"P": {"MSVD": {"C": 120.6}}}).to_text()
    with pytest.raises(ValueError, match="has no name"):
        results_table(systems, published={"P": {"MSVD": {"C": 120.6}, "VATEX": {"C": 73.0}}})


def test_wrong_names_and_shapes(systems):
    with pytest.raises(ValueError, match="cannot be the baseline"):
        results_table(systems, published=SWIN, baseline="SwinBERT")
    with pytest.raises(ValueError, match="Rename one"):
        results_table(systems, published={"ours": {"C": 53.8}})
    for published in ({"CIDEr": 53.8}, [53.8], {"P": {"MSVD": {"C": 53.8}, "R": 62.1}}):
        with pytest.raises(TypeError, match="published"):
            results_table(systems, published=published)


def test_names_stay_text(systems):
    table = results_table(systems, published={"=a_b|\x1b": {"50%": {"C": 53.8}}})
    assert "{=a\\_b\\textbar{}\\textbackslash{}x1b (published)}" in table.to_latex()
    assert "on 50\\%," in table.to_latex()
    assert "| =a\\_b\\|" in table.to_markdown()
    assert "\n'=a_b" in table.to_csv()
    assert "\x1b" not in repr(table)


@pytest.mark.parametrize(
    "text",
    [
        "system,ROUGE-L,CIDEr\nP,62.1,53.8\nQ,,47.1\n",
        "Table 2\n\nMethods;Dataset;R;C\nP;MSR-VTT;62,1;53,8\nQ;MSRVTT;\u2013;47,1\n",
        "\tROUGE_L\tCIDEr\nP\t62.1\t53.8\nQ\tn/a\t47.1",
        ",model,R,C\n0,P,62.1,53.8\n1,Q,,47.1\n",
        "| Model | R | C |\n|---|--:|--:|\n| P | 62.1 | 53.8 |\n| Q | - | 47.1 |\n",
    ],
)
def test_files(systems, tmp_path, text):
    (tmp_path / "papers.csv").write_text(text, encoding="utf-8")
    table = results_table(systems, published=tmp_path / "papers.csv")
    found = {(place.system, place.key): cell.mean for place, cell in table.items() if cell.is_published}
    assert found == {("P", "rouge_l"): 0.621, ("P", "cider_d"): 0.538, ("Q", "cider_d"): 0.471}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("P,62.1,53.8\n", "needs a header"),
        ("system,C\n", "no rows"),
        ("system,C,C\nP,53.8,120.6\n", "Line 1 has the column 'C' twice"),
        ("system,R,C\nP,53.8\n", "Line 2 has 2 cells"),
        ("system,C\nP,53,8\n", "Line 2 has 3 cells"),
        ("system,,C\nP,62.1,53.8\n", "line 2, '62.1' is in a column without a name"),
        ("system,C\n,53.8\n", "Line 2 has no system"),
        ("system,data set,C\nP,A,53.8\nQ,,47.1\n", "Line 3 has no data set"),
        ("system,C\nP,53.8\n\nP,47.1\n", "line 4: 'P' has a row already"),
        ("system,C\nP,good\n", "line 2: 'C' of 'P' is 'good'"),
    ],
)
def test_wrong_files(systems, tmp_path, text, message):
    (tmp_path / "papers.csv").write_text(text)
    with pytest.raises(ValueError, match=f"papers.csv.*{message}"):
        results_table(systems, published=tmp_path / "papers.csv")
