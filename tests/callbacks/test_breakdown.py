"""Errors by kind and scores by slice, epoch by epoch."""

import pytest
import wandb
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import WandbLogger

from capmetrics_lightning import CHAIR, CaptionEvaluator
from capmetrics_lightning.support import progress
from tests.callbacks.scripted import Scripted, loader, make_trainer
from tests.support.wandb_run import OfflineRun

CAPTIONS = {"a": "a dog and a cat", "b": "a dog", "c": "a dog and a fox", "d": "one dog"}
SAMPLES = [{"ids": clip, "captions": caption, "references": ["a dog"]} for clip, caption in CAPTIONS.items()]


def fit(folder, evaluator, *callbacks, **options):
    trainer = make_trainer(folder, evaluator, *callbacks, **options)
    trainer.fit(Scripted([0, 2]), loader(SAMPLES), loader(SAMPLES))
    return trainer


def test_wandb_gets_a_curve_of_invented_objects_and_none_that_is_always_0(tmp_path):
    metrics = [CHAIR(["cat", "dog", "fox"], name="objects"), "bleu", "rouge_l"]
    evaluator = CaptionEvaluator(
        None, metrics, headline="bleu_4", slices={"a": "pets & co", "b": "pets & co", "c": 7, "d": None}
    )
    watching = ModelCheckpoint(monitor="val/errors/objects/missed/object")
    try:
        fit(tmp_path, evaluator, watching, logger=WandbLogger(save_dir=tmp_path, offline=True), max_epochs=3)
    finally:
        wandb.finish()
    run = OfflineRun(tmp_path)
    assert run.values("val/errors/objects/unsupported/object") == [0.5, 0]
    assert run.values("val/slices/pets_co/objects_s") == [0, 0.5, 0]
    assert run.values("val/slices/7/clips") == [1, 1, 1]
    keys = {key for row in run.history for key in row} | set(run.summary)
    assert not [key for key in keys if "missed" in key or "empty" in key]
    assert [key for key in keys if "bleu_1" in key] == ["val/bleu_1"]
    assert {"val/histogram/rouge_l", "best_epoch/val/bleu_4", "val/slices/7/bleu_4"} <= keys
    assert watching.best_model_score == 0


@pytest.mark.parametrize(
    ("slices", "key", "clips"),
    [(str.upper, "A", 1), ("reference_length", "2_words", 4), ("caption_length", "2_words", 4)],
)
def test_slices_by_function_and_by_length(tmp_path, slices, key, clips):
    trainer = fit(tmp_path, CaptionEvaluator(None, ["rouge_l"], slices=slices))
    assert [trainer.callback_metrics[f"val/slices/{key}/{name}"] for name in ("clips", "rouge_l")] == [clips, 1]


@pytest.mark.parametrize(
    ("slices", "warning"), [({"a": 1}, "no group for 3 clips"), (int, "could not score the slices")]
)
def test_slices_never_end_training(tmp_path, slices, warning):
    with pytest.warns(UserWarning, match=warning):
        assert fit(tmp_path, CaptionEvaluator(None, ["rouge_l"], slices=slices)).callback_metrics["val/rouge_l"] == 1


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.CaptionWarning")
@pytest.mark.parametrize("key", ["errors/objects/unsupported/object", "slices/all/objects_i"])
def test_a_pass_whose_metric_is_withheld_does_not_end_a_run_that_monitors_its_parts(tmp_path, key):
    samples = [{"ids": clip, "captions": "the the", "references": ["a dog"]} for clip in range(20)]
    evaluator = CaptionEvaluator(
        None, ["rouge_l", CHAIR(["dog"], name="objects")], slices=dict.fromkeys(range(20), "all")
    )
    watchers = ModelCheckpoint(monitor=f"val/{key}"), EarlyStopping(f"val/{key}")
    make_trainer(tmp_path, evaluator, *watchers, max_epochs=2).fit(Scripted([1]), loader(samples), loader(samples))
    assert watchers[0].best_model_score == 0


def test_a_rate_that_falls_to_0_after_resuming_is_logged(tmp_path):
    def evaluator():
        return CaptionEvaluator(None, [CHAIR(["cat", "dog"], name="objects")])

    fit(tmp_path, evaluator(), max_epochs=2).save_checkpoint(tmp_path / "last.ckpt")
    trainer = make_trainer(tmp_path, evaluator(), max_epochs=3)
    trainer.fit(Scripted([2]), loader(SAMPLES), loader(SAMPLES), ckpt_path=tmp_path / "last.ckpt")
    assert trainer.logged_metrics["val/errors/objects/unsupported/object"] == 0


def test_a_slow_pass_shows_progress(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    make_trainer(tmp_path, CaptionEvaluator(None, ["rouge_l"])).validate(Scripted(), loader(SAMPLES, 2), verbose=False)
    assert "val: 2 captions scored\nval: 4 captions scored" in capsys.readouterr().err


def test_slices_of_an_unknown_kind_are_refused_before_training():
    with pytest.raises(ValueError, match="slices must be"):
        CaptionEvaluator(None, ["rouge_l"], slices="category")


def test_only_slow_work_shows_progress(capsys, monkeypatch):
    assert list(progress.with_progress("abcd", "work")) == list("abcd")
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    list(progress.with_progress("abcd", "work"))
    assert [line[:14] for line in capsys.readouterr().err.splitlines()] == [
        f"work: {done}% done" for done in (25, 50, 75)
    ]
