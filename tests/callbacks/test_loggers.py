import json
import re
from xml.etree import ElementTree

import pytest
import torch
import wandb
from lightning.pytorch.loggers import MLFlowLogger, TensorBoardLogger, WandbLogger
from tensorboard import plugin_util
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from capmetrics_lightning import CaptionEvaluator
from tests.callbacks.scripted import METRICS, SAMPLES, Scripted, loader, make_trainer
from tests.support.wandb_run import OfflineRun

MARKUP = "a | b <img src=x> *c* _d_ [e](f) `g` &amp;"
MARKED = [{**SAMPLES[0], "captions": MARKUP}, *SAMPLES[1:]]


def read_tensorboard(folder):
    return EventAccumulator(str(folder), size_guidance={"histograms": 0, "tensors": 0}).Reload()


def fit(folder, logger, model=None):
    evaluator = CaptionEvaluator(metrics=METRICS, table_rows=2, clean=False)
    make_trainer(folder, evaluator, logger=logger, max_epochs=2).fit(model or Scripted(), loader(), loader(MARKED))


def test_tensorboard_shows_captions_as_text_and_histograms_at_the_step_of_the_scores(tmp_path, recwarn):
    logger = TensorBoardLogger(tmp_path)
    fit(tmp_path, logger)
    events = read_tensorboard(logger.log_dir)
    histograms, tables = events.Histograms("val/histogram/cider_d"), events.Tensors("val/followed_clips/text_summary")
    for logged in (events.Scalars("val/cider_d"), histograms, tables):
        assert [event.step for event in logged] == [2, 5]
    assert sum(histograms[0].histogram_value.bucket) == 11
    shown = ElementTree.fromstring(
        plugin_util.markdown_to_safe_html(tables[0].tensor_proto.string_val[0]).replace("<br>", " ")
    )
    assert MARKUP in [cell.text for cell in shown.iter("td")]
    assert not [warning for warning in recwarn if "could not" in str(warning.message)]


def test_mlflow_shows_captions_histograms_and_the_signature(tmp_path, mlflow_store):
    fit(tmp_path, MLFlowLogger(tracking_uri=mlflow_store.uri))
    table = json.loads(mlflow_store.artifact("val/followed_clips.json"))
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert [(row["epoch"], row["caption"]) for row in rows[::2]] == [(0, MARKUP), (1, MARKUP)]
    picture = mlflow_store.artifact("val/histogram/cider_d/step=5.svg")
    assert len(ElementTree.fromstring(picture).findall("{*}rect")) == 32
    assert re.search("11 clips", picture)
    assert json.loads(mlflow_store.artifact("val/signature.json"))["clips"] == 11


def test_half_a_character_costs_no_table(tmp_path, mlflow_store, recwarn):
    loggers = [TensorBoardLogger(tmp_path), MLFlowLogger(tracking_uri=mlflow_store.uri)]
    samples = [{**sample, "captions": "a dog \ud83d"} for sample in SAMPLES]
    trainer = make_trainer(tmp_path, CaptionEvaluator(metrics=METRICS, clean=False), logger=loggers)
    trainer.validate(Scripted(), loader(samples))
    (table,) = read_tensorboard(loggers[0].log_dir).Tensors("val/worst_clips/text_summary")
    assert b"a dog &#92;ud83d" in table.tensor_proto.string_val[0]
    assert "a dog \\ud83d" in json.loads(mlflow_store.artifact("val/worst_clips.json"))["data"][0]
    assert not [warning for warning in recwarn if "could not" in str(warning.message)]


class TwoOptimizers(Scripted):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        for optimizer in self.optimizers():
            optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.SGD([part], lr=0.1) for part in self.parameters()]


@pytest.mark.parametrize("model", [Scripted, TwoOptimizers])
def test_wandb_gets_tables_at_the_step_of_the_scores(tmp_path, model):
    fit(tmp_path, WandbLogger(save_dir=tmp_path, offline=True), model())
    wandb.finish()
    history = OfflineRun(tmp_path).history
    for key in ("val/cider_d", "val/worst_clips", "val/histogram/cider_d"):
        assert [row["trainer/global_step"] for row in history if key in row] == [2, 5]
