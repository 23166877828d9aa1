"""A whole fit on the machine's GPUs: the reward in each step, and the callback beside forked loaders."""

import os
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from pycocoevalcap.cider.cider import Cider
from torch.utils.data import DataLoader

from capmetrics_lightning import (
    CaptionEvaluator,
    CIDErDReward,
    CLIPScore,
    References,
    leave_one_out_advantages,
    self_critical_loss,
)
from tests.support.tiny_clip import seeded_clip

DEVICE = "cuda"
WORDS = ["", "a", "dog", "cat", "man", "runs", "sleeps", "cooks"]
SEEDED = torch.Generator().manual_seed(0)
TOKENS = torch.randint(1, len(WORDS), (11, 4, 6), generator=SEEDED)
FRAMES = torch.randint(256, (11, 2, 3, 40, 48), dtype=torch.uint8, generator=SEEDED)


def decode(rows):
    return [" ".join(WORDS[token] for token in row) for row in torch.as_tensor(rows).tolist()]


CAPTIONS = decode(TOKENS[:, 0])
REFERENCES = {str(clip): decode(rows[1:]) for clip, rows in enumerate(TOKENS)}


class Captioner(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.reward = CIDErDReward.from_token_ids(dict(enumerate(TOKENS[:, 1:])), eos_id=0)

    def training_step(self, batch, batch_idx):
        tokens = batch["tokens"]
        log_probs = self.layer(tokens[..., None].to(self.layer.weight)).squeeze(-1)
        advantages = leave_one_out_advantages(self.reward(tokens, batch["ids"]))
        return self_critical_loss(log_probs, tokens, advantages, eos_id=0)

    def validation_step(self, batch, batch_idx):
        return {"ids": batch["ids"], "captions": batch["tokens"][:, 0], "videos": batch["frames"]}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def fit(rank, ranks, strategy, precision, folder):
    os.environ.update(LOCAL_RANK=str(rank), RANK=str(rank), WORLD_SIZE=str(ranks))
    if strategy != "auto":
        rendezvous = Path(folder, "rendezvous").as_uri()
        torch.distributed.init_process_group("nccl", init_method=rendezvous, rank=rank, world_size=ranks)
    expected = {
        "val/cider_d": Cider().compute_score(REFERENCES, {str(n): [text] for n, text in enumerate(CAPTIONS)})[0],
        "val/clip_score": CLIPScore(seeded_clip()).score(CAPTIONS, videos=list(FRAMES))["clip_score"].mean().item(),
    }
    metrics = ["cider_d", CLIPScore(seeded_clip())]
    trainer = lightning.Trainer(
        accelerator=DEVICE,
        devices=ranks,
        strategy=strategy,
        precision=precision,
        plugins=[LightningEnvironment()],
        callbacks=[CaptionEvaluator(References(REFERENCES), metrics, decode=decode)],
        max_epochs=2,
        default_root_dir=folder,
        enable_progress_bar=False,
    )
    rows = [{"ids": str(clip), "tokens": TOKENS[clip], "frames": FRAMES[clip]} for clip in range(len(TOKENS))]
    loader, model = DataLoader(rows, batch_size=4, num_workers=2, multiprocessing_context="fork"), Captioner()
    trainer.fit(model, loader, loader)
    assert min(expected.values()) > 0
    assert {key: trainer.callback_metrics[key].item() for key in expected} == pytest.approx(expected, abs=1e-5)
    assert list(model.state_dict()) == ["layer.weight", "layer.bias"]


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("strategy", "precision"), [("auto", "bf16-true"), ("ddp", "16-mixed"), ("fsdp", "bf16-mixed")]
)
def test_a_fit_logs_the_scores_of_the_cpu(strategy, precision, tmp_path):
    ranks = 1 if strategy == "auto" else torch.cuda.device_count()
    torch.multiprocessing.spawn(fit, (ranks, strategy, precision, str(tmp_path)), ranks)
