"""Train the quickstart's captioner with cross-entropy, then with a reward: CIDEr-D, CLIP-S or a mix of both.

    python recipes/self_critical.py [--reward cider|clip|mix] [--baseline greedy|leave-one-out|group]

Nothing is downloaded: CLIP-S uses a small CLIP that is trained first, unless --clip names another.
"""

import argparse
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.loggers import WandbLogger
from quickstart import FRAMES, MAX_LENGTH, Captioner, Sample, make_clips, to_text
from torch import Tensor
from torch.utils.data import DataLoader

from capmetrics_lightning import (
    CaptionEvaluator,
    CIDErDReward,
    CLIPScore,
    CLIPScoreReward,
    Reward,
    RewardMix,
    RewardMonitor,
    SelfCritical,
    collate_captions,
)

END = 0
BASELINES = {"greedy": "greedy", "leave-one-out": "leave_one_out", "group": "group_normalized"}


def decode(rows: list[list[int]]) -> list[str]:
    return to_text(torch.tensor([[*row, *[END] * (MAX_LENGTH - len(row))] for row in rows]))


def sample(model: Captioner, features: Tensor, greedy: bool = False) -> Tensor:
    return model.generate(features, sample=not greedy)


def logits(model: Captioner, features: Tensor, tokens: Tensor) -> Tensor:
    return model.logits(features, torch.nn.functional.pad(tokens[:, :-1], (1, 0), value=END))[0]


class Reinforced(Captioner):
    def __init__(self, step: SelfCritical) -> None:
        super().__init__()
        self.step = step

    def training_step(self, batch: Sample, batch_idx: int) -> dict[str, Any]:
        return self.step(self, self.encode(batch["frames"]), batch["ids"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=5e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reward", choices=["cider", "clip", "mix"], default="cider")
    parser.add_argument("--baseline", choices=BASELINES, default="leave-one-out")
    parser.add_argument("--clip", help="a CLIP model, such as ViT-B-32:openai")
    parser.add_argument("--epochs", type=int, nargs=2, default=[4, 4], metavar=("CROSS_ENTROPY", "SELF_CRITICAL"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("runs"), help="folder for logs, captions and checkpoints")
    parser.add_argument("--online", action="store_true", help="log to your W&B account")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    lightning.seed_everything(options.seed)
    train, validation = make_clips("train", 1536), make_clips("val", 255)
    references = {clip["ids"]: clip["references"] for clip in train}
    videos = {clip["ids"]: clip["frames"] for clip in train + validation}

    rewards: dict[str, Reward] = {}
    metrics: list[Any] = ["cider_d", "length", "distinct_captions"]
    if options.reward != "clip":
        rewards["cider_d"] = CIDErDReward(references)
    if options.reward != "cider":
        from small_clip import train_small_clip

        model = options.clip or train_small_clip(train)
        rewards["clip_score"] = CLIPScoreReward(videos, model=model, num_frames=FRAMES)
        metrics.append(CLIPScore(model, num_frames=FRAMES))
    reward = RewardMix(rewards, shares={name: {"cider_d": 4, "clip_score": 1}[name] for name in rewards})
    step = SelfCritical(reward, 5, BASELINES[options.baseline], decode=decode, eos_id=END, sample=sample, logits=logits)

    logger = WandbLogger(project="capmetrics-self-critical", save_dir=options.output, offline=not options.online)
    loaders = (
        DataLoader(train, batch_size=32, shuffle=True, collate_fn=collate_captions),
        DataLoader(validation, batch_size=64, collate_fn=collate_captions),
    )

    def fit(module: Captioner, stage: str, epochs: int, *callbacks: lightning.Callback) -> None:
        evaluator = CaptionEvaluator(metrics=metrics, videos=videos, prefix=stage)
        trainer = lightning.Trainer(
            max_epochs=epochs, devices=1, logger=logger, log_every_n_steps=8, callbacks=[evaluator, *callbacks]
        )
        trainer.fit(module, *loaders)
        print(f"After {stage}: {evaluator.last_report}")

    captioner, reinforced = Captioner(), Reinforced(step)
    fit(captioner, "cross_entropy", options.epochs[0])
    reinforced.load_state_dict(captioner.state_dict())
    fit(reinforced, "self_critical", options.epochs[1], RewardMonitor(references))


if __name__ == "__main__":
    main()
