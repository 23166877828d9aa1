import json
import subprocess
import sys
from unittest import mock

import pytest
import torch
import wandb
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import ModelParallelStrategy
from torch.utils.data import DataLoader, IterableDataset

from capmetrics_lightning import CaptionEvaluator, Report, RougeL, collate_captions
from tests.callbacks.scripted import (
    METRICS,
    PERFECT,
    REFERENCES,
    SAMPLES,
    Scripted,
    expected_report,
    loader,
    make_ddp_trainer,
    make_trainer,
)
from tests.support.datasets import msrvtt_test, read_json
from tests.support.wandb_run import OfflineRun
from tests.support.warm import run_script


class Shard(IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return iter(self.samples)


def fit(rank, folder, precision):
    evaluator = CaptionEvaluator(metrics=METRICS)
    checkpoint = ModelCheckpoint(monitor="val/cider_d", mode="max")
    trainer = make_ddp_trainer(folder, checkpoint, evaluator, max_epochs=2, precision=precision)
    trainer.fit(Scripted([0]), loader(), loader(batch_size=2))
    scores = {key: value.item() for key, value in trainer.callback_metrics.items()}
    return evaluator.last_report, scores, checkpoint.best_model_score.item()


@pytest.mark.parametrize("precision", ["32-true", "bf16-true"])
def test_every_rank_logs_the_scores_of_one_process(three_ranks, tmp_path, precision):
    (alone,) = make_trainer(tmp_path / "alone", CaptionEvaluator(metrics=METRICS)).validate(
        Scripted(), loader(), verbose=False
    )
    for report, scores, best in three_ranks.run(fit, tmp_path, precision):
        assert scores == alone | {f"val/clips/{name}": 0 for name in ("cleaned", "skipped", "truncated")}
        assert report.samples == expected_report().samples
        assert (report.counts["scored"], report.counts["repeated"]) == (11, 1)
        assert best == pytest.approx(expected_report(PERFECT).corpus["cider_d"], rel=1e-7)
    assert len(list(tmp_path.glob("captions/*"))) == 4


class InInferenceMode(Scripted):
    def validation_step(self, batch, batch_idx):
        assert torch.is_inference_mode_enabled() == (self.trainer.state.fn == "validate")
        return super().validation_step(batch, batch_idx)


def fit_as_under_nccl(rank, folder):
    """Lightning turns inference mode off while fitting, and for gloo, which it tells by the backend's name."""
    evaluator = CaptionEvaluator(metrics=METRICS, intervals=True)
    trainer, model, reports = make_ddp_trainer(folder, evaluator), InInferenceMode(), []
    with mock.patch("lightning.pytorch.loops.utilities.dist", mock.Mock(get_backend=lambda: "nccl")):
        # What a pass has cached in one mode must serve in the other.
        for run, loaders in ((trainer.validate, 1), (trainer.fit, 2), (trainer.validate, 1)):
            run(model, *[loader(batch_size=2) for _ in range(loaders)])
            reports.append(evaluator.last_report.samples)
    return reports


def test_ranks_in_inference_mode(two_ranks, tmp_path):
    assert two_ranks.run(fit_as_under_nccl, tmp_path) == [[expected_report().samples] * 3] * 2


class Sharded(Scripted):
    """Its captions depend on a forward pass through the root's own weight and through a sharded child."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)
        self.scale = torch.nn.Parameter(torch.ones(4))

    def configure_model(self):
        from torch.distributed.fsdp import fully_shard

        for module in (self.layer, self):
            fully_shard(module, mesh=self.device_mesh["data_parallel"])

    def forward(self):
        return self.layer(self.scale) * self.scale

    def training_step(self, batch, batch_idx):
        return self().sum()

    def caption(self, batch):
        return batch["captions"] if self().shape == (4,) else []


def fit_sharded(rank, folder, generate):
    evaluator = CaptionEvaluator(metrics=METRICS, generate=generate)
    checkpoint = ModelCheckpoint(monitor="val/cider_d", mode="max")
    strategy = ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1, save_distributed_checkpoint=False)
    options = {"strategy": strategy, "devices": 2, "plugins": [LightningEnvironment()], "max_epochs": 2}
    model = Sharded()
    make_trainer(folder, evaluator, checkpoint, **options).fit(model, loader(), loader(batch_size=2))
    model.reshard()
    assert [tuple(part.to_local().shape) for part in (model.scale, model.layer.weight)] == [(2,), (2, 4)]
    return evaluator.last_report.samples, checkpoint.best_model_score.item()


@pytest.mark.skipif(torch.__version__ < "2.6", reason="fully_shard is public, and runs on CPUs, from torch 2.6")
@pytest.mark.parametrize("generate", [None, "caption"])
def test_fsdp2_with_the_root_sharded_too(two_ranks, tmp_path, generate):
    expected = expected_report()
    assert (
        two_ranks.run(fit_sharded, tmp_path, generate)
        == [(expected.samples, pytest.approx(expected.corpus["cider_d"]))] * 2
    )


def validate_with_an_empty_rank(rank, folder):
    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    shard = DataLoader(Shard([[], SAMPLES[:1], SAMPLES[1:]][rank]), batch_size=2, collate_fn=collate_captions)
    make_ddp_trainer(folder, evaluator).validate(Scripted(), shard, verbose=False)
    return evaluator.last_report


def test_uneven_and_empty_ranks(three_ranks, tmp_path):
    assert three_ranks.run(validate_with_an_empty_rank, tmp_path) == [expected_report()] * 3


class FailsAfterGathering(RougeL):
    def _count(self, *arguments):
        raise MemoryError("no room")


def validate_with_a_fault(rank, folder, fault):
    references = {"other": ["a"]} if (rank, fault) == (1, "update") else REFERENCES
    first = FailsAfterGathering() if (rank, fault) == (1, "compute") else RougeL()
    try:
        make_ddp_trainer(folder, CaptionEvaluator(references, [first, "bleu"])).validate(Scripted(), loader())
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


@pytest.mark.parametrize(
    ("fault", "message"),
    [("update", "ValueError: There are no references for sample 0 (id 'clip-1-é')"), ("compute", "MemoryError")],
)
def test_an_error_on_one_rank_is_raised_on_all(three_ranks, tmp_path, fault, message):
    errors = three_ranks.run(validate_with_a_fault, tmp_path, fault)
    assert errors[1].startswith(message)
    assert errors[0] == errors[2] == f"RuntimeError: Caption evaluation failed on rank 1. {errors[1]}"


def validate_on_rank_zero_alone(rank, folder):
    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    if rank == 0:
        make_trainer(folder, evaluator).validate(Scripted(), loader(), verbose=False)
    return evaluator.last_report


def test_a_one_device_trainer_waits_for_no_other_rank(three_ranks, tmp_path):
    assert three_ranks.run(validate_on_rank_zero_alone, tmp_path) == [expected_report(), None, None]


def validate_to_wandb(rank, folder, samples, metrics):
    make = make_trainer if rank is None else make_ddp_trainer
    trainer = make(folder, CaptionEvaluator(metrics=metrics), logger=WandbLogger(save_dir=folder, offline=True))
    trainer.validate(Scripted(), loader(samples, batch_size=64), verbose=False)
    wandb.finish()


def validate_with_a_logger_on_the_first_rank(rank, folder):
    logger = rank == 0 and WandbLogger(save_dir=folder, offline=True)
    make_ddp_trainer(folder, CaptionEvaluator(metrics=METRICS), logger=logger).validate(
        Scripted(), loader(), verbose=False
    )
    wandb.finish()


def test_only_the_first_rank_needs_a_logger(two_ranks, tmp_path):
    two_ranks.run(validate_with_a_logger_on_the_first_rank, tmp_path)
    assert all(row["references"] for row in OfflineRun(tmp_path).tables("val/worst_clips")[0])


def assert_two_processes_log_like_one(two_ranks, folder, samples, metrics):
    (folder / "one").mkdir()
    (folder / "two").mkdir()
    validate_to_wandb(None, folder / "one", samples, metrics)
    two_ranks.run(validate_to_wandb, folder / "two", samples, metrics)
    one, two = OfflineRun(folder / "one"), OfflineRun(folder / "two")
    assert two.scores() == one.scores()
    assert two.scores()["val/clips/scored"] == len(samples)
    assert two.config["val/signature"] == one.config["val/signature"]
    for table in ("val/followed_clips", "val/worst_clips"):
        assert two.tables(table) == one.tables(table)
        assert all(row["references"] for row in two.tables(table)[0])
    return two.scores()


def test_wandb_gets_the_same_from_two_processes(two_ranks, tmp_path):
    assert_two_processes_log_like_one(two_ranks, tmp_path, SAMPLES, METRICS)


@pytest.mark.parametrize("clips", [2990, pytest.param(2989, marks=pytest.mark.slow)])
def test_msrvtt_on_two_processes(two_ranks, tmp_path, data, clips):
    predictions, references = msrvtt_test(data)
    samples = [{"ids": name, "captions": predictions[name], "references": references[name]} for name in predictions]
    scores = assert_two_processes_log_like_one(two_ranks, tmp_path, samples[:clips], None)
    if clips == len(samples):
        published = read_json(data / "msrvtt/vidil_metric.json")
        expected = [published["Bleu"][3], published["METEOR"], published["Rouge"], published["CIDEr"]]
        logged = [scores[f"val/{key}"] for key in ("bleu_4", "meteor", "rouge_l", "cider_d")]
        assert logged == pytest.approx(expected, abs=1e-7)


LAUNCHER = """
import sys
from capmetrics_lightning import CaptionEvaluator
from tests.callbacks.scripted import METRICS, REFERENCES, Scripted, loader, make_trainer

if __name__ == "__main__":
    evaluator = CaptionEvaluator(REFERENCES, METRICS)
    make_trainer(".", evaluator, strategy=sys.argv[1], devices=2).fit(Scripted(), loader(), loader())
"""


@pytest.mark.parametrize("strategy", ["ddp_spawn", pytest.param("ddp", marks=pytest.mark.slow)])
def test_processes_that_lightning_starts(tmp_path, strategy, pytestconfig, monkeypatch):
    (tmp_path / "train.py").write_text(LAUNCHER)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    if strategy == "ddp":
        subprocess.run([sys.executable, "train.py", strategy], cwd=tmp_path, check=True, timeout=300)
    else:
        finished = run_script(tmp_path / "train.py", strategy, folder=tmp_path)
        assert finished.returncode == 0, finished.stderr[-4000:]
    (report,) = tmp_path.glob("captions/*.report.json")
    (predictions,) = tmp_path.glob("captions/*.predictions.json")
    assert Report.load(report).samples == expected_report().samples
    assert len(json.loads(predictions.read_text())) == len(SAMPLES)
