import json
import statistics
from pathlib import Path

import pytest

# ROUGE-L ranks these 1, 2, 3 against the first reference, and ties the outer two against both.
RATED = "id,caption,rating,ref1,ref2\n" + "".join(
    f"v1,{caption},{rating},a dog runs,two cats\n" for caption, rating in (("two cats", 1), ("a", 2), ("a dog runs", 3))
)
KEYS = ("bleu_1", "bleu_4", "rouge_l", "meteor", "cider_d")


def figures(run, line, path, figure):
    rows = json.loads(run(f"agreement --json {line}", path).stdout)["agreement"]
    return {(row["key"], row["max_references"]): row[figure] for row in rows}


def test_agreement_by_the_number_of_references(run):
    Path("rated.csv").write_text(RATED)
    line = "-m rouge_l --max-references 1,all"
    assert figures(run, line, "rated.csv", "tau_b") == {("rouge_l", 1): 1, ("rouge_l", None): 0}
    lines = run(f"agreement rated.csv {line} --x100").stdout.splitlines()
    assert [line.split() for line in lines[2:4]] == [
        ["rouge_l", "1", "100.00", "100.00", "99.89"],
        ["rouge_l", "all", "0.00", "0.00", "0.00"],
    ]
    assert "3 captions with 3 ratings; each rating is an observation." in lines


def test_a_note_names_its_limits_unless_it_holds_for_all(run):
    Path("rated.csv").write_text(RATED)
    notes = json.loads(run("agreement rated.csv -m rouge_l --max-references 1,2,all --json").stdout)["notes"]
    assert notes[0] == "3 captions with 3 ratings; each rating is an observation."
    assert notes[-1] == "With --max-references all: 2 of 3 distinct captions are among their own references."


def test_references_from_their_own_file(run):
    Path("pairs.csv").write_text("id,better,worse\nv1,a dog,two cats\n")
    assert run("agreement pairs.csv refs.json -m rouge_l --latex --digits 1").stdout.endswith("all & 1.0 & 0.0 \\\\\n")


def test_activitynet_fact_with_its_two_files_of_references(run):
    rated = {"A": (5, ["a dog runs ."]), "B": (4, ["two cats ."]), "C": (1, ["[some] [birds] ."])}
    marked = {name: {"paragraph_score": rating, "sentences": texts} for name, (rating, texts) in rated.items()}
    for name, content in (
        ("fact", {"v": marked}),
        ("one", {"v": "A dog runs.", "w": "x"}),
        ("two", {"v": "Two cats."}),
    ):
        Path(f"{name}.json").write_text(json.dumps(content))
    (row,) = json.loads(run("agreement fact.json one.json two.json -m rouge_l --json").stdout)["agreement"]
    assert row["pearson"] == pytest.approx(statistics.correlation([1, 1, 0], [5, 4, 1]))


def test_mistakes_name_flags(run):
    Path("rated.csv").write_text(RATED)
    Path("stars.csv").write_text(RATED.replace("rating", "stars"))
    assert "--rating-field" in run("agreement stars.csv", status=1).stderr
    assert "--raters each needs" in run("agreement rated.csv --raters each", status=1).stderr
    assert "counts from 1 on" in run("agreement rated.csv --max-references 0", status=2).stderr


def assert_percentages(found, limit, expected):
    assert {key: round(100 * found[key, limit], 1) for key in expected} == expected


def test_the_published_cider_d_on_flickr8k_expert(run, data):
    found = figures(run, "-m cider_d", data / "human/flickr8k/flickr8k.json", "tau_c")
    assert_percentages(found, None, {"cider_d": 43.9})


@pytest.mark.slow
def test_the_figures_of_pycocoevalcap_and_scipy(run, data):
    flickr = figures(run, "", data / "human/flickr8k/flickr8k.json", "tau_c")
    assert_percentages(flickr, None, dict(zip(KEYS, (32.3, 30.8, 32.3, 41.8, 43.9), strict=True)))
    vatex = figures(run, "--max-references 1,9", data / "human/vatex_eval_vid_cans_score_dict.json", "tau_b")
    assert_percentages(vatex, 9, dict(zip(KEYS, (28.8, 22.6, 23.8, 27.6, 27.8), strict=True)))
    assert_percentages(vatex, 1, dict(zip(KEYS, (12.2, 12.2, 12.5, 16.4, 17.3), strict=True)))
