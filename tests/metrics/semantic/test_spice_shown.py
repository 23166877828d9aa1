"""The tuples, and scores that are not defined, in the W&B table, the HTML report and the command."""

import json

import pytest
import wandb
from click.testing import CliRunner
from lightning.pytorch.loggers import WandbLogger

from capmetrics_lightning import SPICE, CaptionEvaluator, compare, confidence_intervals
from capmetrics_lightning.cli.list_metrics import list_metrics
from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from tests.analysis.html.conftest import browser, show  # noqa: F401
from tests.callbacks.scripted import REFERENCES, Scripted, loader, make_trainer
from tests.support.spacy_models import require_pipeline
from tests.support.wandb_run import OfflineRun


@pytest.mark.slow
def test_the_wandb_table_shows_the_tuples(tmp_path):
    metric = SPICE(parser=lambda text: [("dog", "red")])
    logger = WandbLogger(save_dir=tmp_path, offline=True)
    try:
        trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, [metric], table_rows=3), logger=logger)
        trainer.validate(Scripted(), loader())
    finally:
        wandb.finish()
    run = OfflineRun(tmp_path)
    tables = {key for row in run.history for key, value in row.items() if "table-file" in str(value)}
    rows = [row for key in tables for table in run.tables(key) for row in table if row["caption"]]
    assert {row["spice details"] for row in rows} == {"matched: (dog) (dog, red)\nunsupported: none\nmissed: none"}
    assert {row["spice_custom_size"] for row in rows} == {None}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Bootstrap intervals of fewer")
def test_the_html_report_shows_the_tuples(show):  # noqa: F811
    require_pipeline()
    runs = [SPICE().evaluate([caption] * 2, [["a red car"], ["a car"]]) for caption in ("a blue car", "a car")]
    for shown in (runs[:1], runs):
        text = show(*shown).text_content("#clips")
        assert "matched: (car)\nunsupported: (car, blue)\nmissed: (car, red)" in text


def test_the_list_of_metrics_says_what_is_missing(monkeypatch):
    def listed():
        return json.loads(CliRunner().invoke(list_metrics, ["--json"]).stdout)["metrics"]["spice"]

    require_pipeline()
    assert listed()["ready"] is True
    monkeypatch.setattr(pipeline, "find_spec", lambda name: None)
    assert listed()["ready"] is False
    assert 'pip install ".[spice]"' in listed()["note"]


def test_an_interval_counts_only_the_clips_that_have_the_sub_score():
    metric = SPICE(parser=lambda caption: [tuple(caption.split())], synonyms=False)
    references = [["car red"]] * 30 + [["dog"]] * 70
    a, b = (metric.evaluate([caption, "dog"] * 50, references) for caption in ("car red", "car blue"))
    with pytest.warns(UserWarning, match="none for .*spice_custom_color. The number of clips is 30"):
        tables = confidence_intervals(a), compare(a, b)
    assert [(table["spice_custom"].clips, table["spice_custom_color"].clips) for table in tables] == [(100, 30)] * 2


def test_a_parser_that_is_defined_anew_keeps_its_own_state():
    metrics = []
    for body in ("[(text,)]", "[(text.upper(),)]"):
        exec(f"def redefined(text): return {body}", globals())
        metrics.append(SPICE(parser=globals()["redefined"], synonyms=False))
    assert not set(metrics[0].metric_state) & set(metrics[1].metric_state)
