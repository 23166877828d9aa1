"""A device's results beside the CPU's. Each check returns the largest difference, and the most that is allowed."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader

from benchmarks.gpu import made_up
from capmetrics_lightning import (
    CaptionEvaluator,
    CIDErD,
    CIDErDReward,
    CLIPScore,
    CLIPScoreReward,
    EMScore,
    References,
    RougeL,
    clear_caches,
    evaluate,
    group_normalized_advantages,
    leave_one_out_advantages,
    self_critical_loss,
)
from capmetrics_lightning.scoring.names import DEFAULT_METRICS
from capmetrics_lightning.scoring.registry import make_metrics
from tests.support.devices import without_waiting

Difference = tuple[float, float]
CLIPS = 37


def is_installed(package: str) -> bool:
    with suppress(PackageNotFoundError):
        return bool(version(package))
    return False


def default_metrics() -> list[str]:
    return [name for name in DEFAULT_METRICS if name != "meteor" or is_installed("pycocoevalcap")]


def training_step(reward: Any, log_probs: torch.Tensor, tokens: torch.Tensor, clips: Any) -> torch.Tensor:
    advantages = leave_one_out_advantages(reward(tokens, clips))
    return self_critical_loss(log_probs, tokens, advantages, eos_id=made_up.END)


def metrics(device: str) -> Difference:
    """The default metrics, whose updates do not wait for the device"""
    predictions, references = made_up.text_set(CLIPS)
    scores = {}
    for metric in make_metrics(default_metrics()):
        metric.to(device)
        with without_waiting(device):
            for name, caption in predictions.items():
                metric.update([caption], references, ids=[name])
        scores |= metric.report().corpus
    return _gap(scores, evaluate(predictions, references, default_metrics()).corpus), 1e-12


def rewards(device: str) -> Difference:
    """CIDEr-D rewards, advantages and gradients, with no wait for the device"""
    references = made_up.token_references(CLIPS)
    reward, ids = CIDErDReward.from_token_ids(references, made_up.END), list(references)
    tokens = made_up.sampled(references, ids, made_up.SAMPLES, made_up.LENGTH)

    def results(place: str, score: Any, clips: Any) -> torch.Tensor:
        samples = tokens.to(place)
        log_probs = torch.zeros_like(samples, dtype=torch.float64).requires_grad_()
        training_step(score, log_probs, samples, clips)
        with without_waiting(place):
            training_step(score, log_probs, samples, clips).backward()
        return torch.cat([score(samples, clips).flatten(), log_probs.grad.flatten()]).cpu()

    found = torch.stack(
        [results(device, reward, ids), results(device, reward.score_resolved, reward.resolve_ids(ids, device))]
    )
    return (found - results("cpu", reward, ids)).abs().max().item(), 1e-12


def equal_samples(device: str) -> Difference:
    """Equal samples get no advantage"""
    references = made_up.token_references(CLIPS)
    tokens = made_up.sampled(references, list(references), 1, 19).repeat(1, 7, 1).to(device)
    found = CIDErDReward.from_token_ids(references, made_up.END)(tokens, list(references))
    return group_normalized_advantages(found).abs().max().item(), 0


def clip(device: str) -> Difference:
    """CLIPScore, EMScore and the CLIP reward on a seeded model, under autocast"""
    predictions, _ = made_up.text_set(8)
    encoder, captions, ids = made_up.seeded_clip(), list(predictions.values()), list(predictions)

    def results(place: str, *, autocast: bool) -> torch.Tensor:
        clear_caches()
        videos = list(made_up.frames(len(ids)).to(place))
        with torch.autocast(place, torch.bfloat16, enabled=autocast):
            scores = [kind(encoder).to(place).score(captions, videos=videos) for kind in (CLIPScore, EMScore)]
            reward = CLIPScoreReward(model=encoder).to(place)([captions[:3]] * len(ids), ids, videos=videos)
        return torch.cat([reward.flatten(), *(column for part in scores for column in part.values())]).cpu()

    expected = results("cpu", autocast=False)
    assert expected.min() > 0
    return (results(device, autocast=True) - expected).abs().max().item(), 1e-5


class Captioner(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def validation_step(self, batch: dict[str, Any], batch_idx: int) -> dict[str, Any]:
        return batch


def _validate_on_rank(rank: int, device: str, ranks: int, folder: str) -> None:
    os.environ.update(LOCAL_RANK=str(rank), RANK=str(rank), WORLD_SIZE=str(ranks))
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend, rendezvous = "nccl" if device == "cuda" else "gloo", Path(folder, "rendezvous").as_uri()
    torch.distributed.init_process_group(backend, init_method=rendezvous, rank=rank, world_size=ranks)
    predictions, references = made_up.text_set(CLIPS)
    logger = is_installed("wandb") and WandbLogger(save_dir=folder, offline=True)
    trainer = lightning.Trainer(
        accelerator=device,
        devices=ranks,
        strategy="ddp",
        plugins=[LightningEnvironment()],
        callbacks=[CaptionEvaluator(References(references), default_metrics())],
        logger=logger,
        default_root_dir=folder,
        enable_progress_bar=False,
    )
    rows = [{"ids": name, "captions": caption} for name, caption in predictions.items()]
    (logged,) = trainer.validate(Captioner(), DataLoader(rows, batch_size=4), verbose=False)
    expected = evaluate(predictions, references, default_metrics()).corpus
    gap = _gap({key: logged[f"val/{key}"] for key in expected}, expected)
    # NCCL takes no tensor from the CPU, where these keep their state.
    for metric in (CIDErD(), RougeL(compute_on_cpu=True).to(device)):
        ids = list(predictions)[rank::ranks]
        metric.update([predictions[name] for name in ids], references, ids=ids)
        gap = max(gap, abs(metric.compute().item() - expected[metric.name]))
    Path(folder, f"rank{rank}").write_text(repr(gap))
    if logger:
        logger.experiment.finish()
    torch.distributed.destroy_process_group()


def callback(device: str) -> Difference:
    """The callback, and metrics with their state on the CPU, in a process group"""
    ranks = torch.cuda.device_count() if device == "cuda" else 1
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        torch.multiprocessing.spawn(_validate_on_rank, (device, ranks, folder), ranks)
        # Lightning logs in float32.
        return max(float(Path(folder, f"rank{rank}").read_text()) for rank in range(ranks)), 1e-6


def _gap(found: Mapping[str, float], expected: Mapping[str, float]) -> float:
    return torch.tensor([found[key] - value for key, value in expected.items()], dtype=torch.float64).abs().max().item()


CHECKS = (metrics, rewards, equal_samples, clip, callback)
