"""Tables with a row for each video and reference, in which the prediction is repeated."""

import json

import pandas as pd
import pytest

from capmetrics_lightning import References, evaluate, load_predictions
from tests.cli.test_real_layouts import CASES, METRICS, NAMES, ONE, TWO, assert_scores

pytestmark = pytest.mark.filterwarnings("error::capmetrics_lightning.CaptionWarning")


@pytest.fixture
def rows():
    predictions, references = (
        json.loads((CASES / f"plain/{name}.json").read_text()) for name in ("predictions", "references")
    )
    return pd.DataFrame(
        {"video_id": name, "prediction": predictions[name], "reference": text}
        for name, texts in references.items()
        for text in texts
    )


def sampled(rows):
    return rows.assign(prediction=rows.prediction.where(rows.index % 2 == 0, "Something moves."))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: rows.iloc[[0, 2, 4, 5, 3, 1]],
        lambda rows: rows.rename(columns={"reference": "caption"}).assign(id=range(6), sen_id=range(6)),
        lambda rows: rows.rename(columns={"video_id": "id"}),
        lambda rows: rows.assign(start=3, end=9),
    ],
    ids=["plain", "shuffled", "numbered", "bare id", "times"],
)
def test_the_rows_of_a_video_are_one_clip(run, rows, change):
    rows = change(rows)
    assert_scores(evaluate(rows, metrics=NAMES), TWO)
    rows.to_csv("rows.csv")
    rows.to_json("rows.jsonl", orient="records", lines=True)
    for files in ("rows.csv", "rows.jsonl rows.jsonl"):
        result = run(f"score {files} {METRICS} --json")
        assert_scores(result, TWO)
        assert not result.stderr


def test_predictions_that_were_sampled_for_each_row(run, rows):
    rows = sampled(rows)
    with pytest.raises(ValueError, match=r"3 of 3 ids have several predictions.*sampled.*keep_first=True") as error:
        evaluate(rows, metrics=NAMES)
    assert "id_field" not in str(error.value)
    assert_scores(evaluate(load_predictions(rows, keep_first=True), rows, NAMES), TWO)
    rows.to_csv("rows.csv", index=False)
    assert "--keep-first" in run("score rows.csv", status=1).stderr
    assert_scores(run(f"score rows.csv {METRICS} --json --keep-first"), TWO)


@pytest.mark.parametrize("change", [lambda rows: rows, sampled])
def test_an_id_of_unknown_name_is_asked_for(rows, change):
    with pytest.raises(ValueError, match="'name' could"):
        evaluate(change(rows).rename(columns={"video_id": "name"}), metrics=NAMES)


@pytest.mark.parametrize(("numbers", "field"), [({}, "row"), ({"id": range(6)}, "id"), ({"index": range(6)}, "index")])
def test_rows_that_no_id_joins_are_not_taken_for_clips(rows, numbers, field):
    rows = rows.drop(columns="video_id").assign(**numbers)
    with pytest.raises(ValueError, match=f"a row for each reference.*name '{field}'"):
        evaluate(rows, metrics=NAMES)
    assert len(load_predictions(rows, id_field=field)) == len(References.load(rows, id_field=field)) == 6


def test_a_label_and_a_collapsed_model_join_no_rows(rows):
    assert_scores(evaluate(rows[::2].drop(columns="video_id").assign(level=["easy", "easy", "hard"]), None, NAMES), ONE)
    assert len(load_predictions(rows.drop(columns="video_id").assign(prediction=[*"aabaac"]))) == 6


def test_what_is_wrong_with_the_references_beside_the_predictions_is_said(run, rows):
    rows.assign(split=["val"] * 2 + ["test"] * 4).to_csv("rows.csv")
    assert "several splits" in run("score rows.csv", status=1).stderr
