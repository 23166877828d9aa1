"""A small CLIP that was really trained prefers right captions, through the callback on two ranks."""

import random
from dataclasses import replace

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

from capmetrics_lightning import CaptionEvaluator, CLIPScore, EMScore, EMScoreRef, PACScore, RefCLIPScore, evaluate
from tests.callbacks.scripted import make_ddp_trainer
from tests.support.clips import write_clip
from tests.support.tiny_clip import save_open_clip
from tests.support.trained_clip import COLOURS, GROUNDS, SCENES, SHAPES, SMALL, train_clip

# An odd number, so that the sampler repeats a clip.
CLIPS = {f"clip{number}": scene for number, scene in enumerate(SCENES[:15])}
REFERENCES = {name: [scene.caption(1), scene.caption(2)] for name, scene in CLIPS.items()}


def with_one_wrong_word(number, scene):
    part, choices = [("colour", COLOURS), ("shape", SHAPES), ("ground", GROUNDS)][number % 3]
    return replace(scene, **{part: random.Random(number).choice(sorted(set(choices) - {getattr(scene, part)}))})


CAPTIONS = {
    "right": {name: scene.caption() for name, scene in CLIPS.items()},
    "wrong": {name: with_one_wrong_word(number, CLIPS[name]).caption() for number, name in enumerate(CLIPS)},
}


def make_metrics(folder):
    return [
        *(kind(folder / "clip") for kind in (CLIPScore, RefCLIPScore, EMScore, EMScoreRef)),
        *(PACScore(folder / "clip", with_references=choice, num_frames=10) for choice in (False, True)),
    ]


class Captioner(pl.LightningModule):
    def __init__(self, folder):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.own_metric = CLIPScore(folder / "clip")

    def training_step(self, ids):
        return self.layer(torch.ones(1, dtype=self.dtype)).sum()

    def validation_step(self, ids, batch_idx, dataloader_idx):
        return {"ids": ids, "captions": [CAPTIONS[list(CAPTIONS)[dataloader_idx]][name] for name in ids]}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(rank, folder):
    evaluator = CaptionEvaluator(REFERENCES, make_metrics(folder), videos=folder / "videos")
    checkpoint = ModelCheckpoint(folder / "checkpoints", monitor="val/right/emscore_ref", mode="max")
    trainer = make_ddp_trainer(folder, evaluator, checkpoint, precision="bf16-true")
    loader = DataLoader(list(CLIPS), batch_size=3)
    trainer.fit(Captioner(folder), loader, dict.fromkeys(CAPTIONS, loader))
    return evaluator.last_reports


def test_right_captions_win_on_two_ranks_and_the_checkpoint_holds_no_backbone(two_ranks, tmp_path):
    save_open_clip(train_clip(), tmp_path / "clip", SMALL)
    (tmp_path / "videos").mkdir()
    generator = np.random.default_rng(1)
    for name, scene in CLIPS.items():
        write_clip(tmp_path / f"videos/{name}.mp4", scene.frames(generator, 12).permute(0, 2, 3, 1).numpy())

    reports, of_other_rank = two_ranks.run(fit, tmp_path)
    assert reports == of_other_rank
    right, wrong = reports["val/right"], reports["val/wrong"]
    assert (len(right.samples), right.counts["scored"], right.counts["repeated"]) == (6, 15, 1)
    for key, scores in right.samples.items():
        assert [name for name in CLIPS if scores[name] <= wrong.samples[key][name]] == [], key

    alone = evaluate(CAPTIONS["right"], REFERENCES, make_metrics(tmp_path), videos=tmp_path / "videos")
    assert (right.corpus, right.signature) == (pytest.approx(alone.corpus, abs=1e-5), alone.signature)

    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    assert set(torch.load(checkpoint, weights_only=True)["state_dict"]) == {"layer.weight", "layer.bias"}
    assert checkpoint.stat().st_size < 50_000
