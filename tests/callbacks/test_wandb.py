import lightning.pytorch
import pytest
import pytorch_lightning
import wandb
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from capmetrics_lightning import CaptionEvaluator
from tests.callbacks.scripted import (
    METRICS,
    PERFECT,
    REFERENCES,
    SAMPLES,
    OldNamespaceScripted,
    Scripted,
    expected_report,
    loader,
    make_trainer,
)
from tests.support.wandb_run import OfflineRun


@pytest.fixture(autouse=True)
def no_run_is_left_open():
    yield
    wandb.finish()


@pytest.fixture(scope="module", params=[(lightning.pytorch, Scripted), (pytorch_lightning, OldNamespaceScripted)])
def run(request, tmp_path_factory):
    """Three epochs, of which the second is perfect; the third is resumed from a checkpoint."""
    (namespace, model), folder = request.param, tmp_path_factory.mktemp("run")
    loggers = [namespace.loggers.CSVLogger(folder), namespace.loggers.WandbLogger(save_dir=folder, offline=True)]
    for epochs, checkpoint in ((2, None), (3, folder / "last.ckpt")):
        evaluator = CaptionEvaluator(REFERENCES, METRICS, table_rows=3)
        trainer = make_trainer(folder, evaluator, namespace=namespace, logger=loggers, max_epochs=epochs)
        trainer.fit(model([1]), loader(), loader(), ckpt_path=checkpoint)
        trainer.save_checkpoint(folder / "last.ckpt")
    wandb.finish()
    return OfflineRun(folder)


def test_scores_of_each_epoch(run):
    for key in expected_report().corpus:
        expected = [expected_report(samples).corpus[key] for samples in (SAMPLES, PERFECT, SAMPLES)]
        assert run.values(f"val/{key}") == pytest.approx(expected, rel=1e-7)


def test_signature_and_best_scores(run):
    assert run.config["val/signature"] == expected_report().signature
    assert run.summary["best/val/cider_d"] == expected_report(PERFECT).corpus["cider_d"]
    assert run.summary["best_epoch/val/cider_d"] == 1


def test_histograms_hold_every_clip(run):
    histograms = run.values("val/histogram/rouge_l")
    assert [sum(histogram["values"]) for histogram in histograms] == [11, 11, 11]
    assert histograms[0]["bins"][-1] == pytest.approx(max(expected_report().samples["rouge_l"].values()))


def test_one_table_follows_the_same_clips(run):
    table = run.tables("val/followed_clips")[-1]
    assert [row["epoch"] for row in table] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert [row["id"] for row in table] == [row["id"] for row in table[:3]] * 3
    for row in table:
        report = expected_report(PERFECT if row["epoch"] == 1 else SAMPLES)
        assert (row["caption"], row["cider_d"]) == (report.captions[row["id"]], report.samples["cider_d"][row["id"]])
        assert row["references"].split("\n") == REFERENCES[row["id"]]


def test_one_table_shows_the_worst_clips(run):
    table = run.tables("val/worst_clips")[-1]
    assert [row["cider_d"] for row in table] == sorted(expected_report().samples["cider_d"].values())[:3]


def test_metrics_that_are_not_due_leave_gaps_and_keep_their_signature(tmp_path, recwarn):
    evaluator = CaptionEvaluator(REFERENCES, METRICS, every_n_epochs={"cider_d": 2}, table_rows=1)
    trainer = make_trainer(tmp_path, evaluator, logger=WandbLogger(save_dir=tmp_path, offline=True), max_epochs=3)
    trainer.fit(Scripted(), loader(), loader())
    wandb.finish()
    run = OfflineRun(tmp_path)
    assert len(run.values("val/cider_d")) == 1
    assert [row["cider_d"] is None for row in run.tables("val/followed_clips")[-1]] == [True, False, True]
    assert run.config["val/signature"] == expected_report().signature
    assert not [warning for warning in recwarn if "could not" in str(warning.message)]


def test_a_logging_failure_warns_and_training_goes_on(tmp_path):
    class Broken(WandbLogger):
        def log_table(self, *arguments, **options):
            raise OSError("no space left")

    loggers = [Broken(save_dir=tmp_path, offline=True), CSVLogger(tmp_path)]
    trainer = make_trainer(tmp_path, CaptionEvaluator(REFERENCES, METRICS), logger=loggers, max_epochs=2)
    with pytest.warns(UserWarning, match="could not log the table.*no space left"):
        trainer.fit(Scripted(), loader(), loader())
    wandb.finish()
    assert len(OfflineRun(tmp_path).values("val/cider_d")) == 2
