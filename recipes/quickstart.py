"""Train a small captioner on generated clips of moving shapes, and score it after every epoch.

    python recipes/quickstart.py [--epochs 8] [--devices 2] [--online]

Nothing is downloaded. W&B logs offline unless --online is given; `wandb sync` uploads such a run later.
"""

import argparse
import random
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import WandbLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader

from capmetrics_lightning import CaptionEvaluator, References, collate_captions

FRAMES, SIDE = 4, 32
COLOURS = {"red": (255, 40, 40), "green": (40, 255, 40), "blue": (60, 90, 255), "yellow": (255, 255, 40)}
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
RADII = {"small": 4, "large": 7}
SHAPES = {
    "square": lambda x, y: x.abs().maximum(y.abs()) <= 1,
    "ring": lambda x, y: (x.hypot(y) - 0.85).abs() <= 0.25,
    "cross": lambda x, y: (x.abs().minimum(y.abs()) <= 0.3) & (x.abs().maximum(y.abs()) <= 1),
}
SENTENCES = [
    "a {colour} {shape} moves {direction}",
    "a {size} {colour} {shape} is moving {direction}",
    "the {size} {colour} {shape} moves {direction}",
    "a {shape} is moving {direction} across the screen",
    "a {size} {colour} {shape} slides {direction} on a dark background",
    "there is a {colour} {shape}",
]
# Id 0 starts, ends and pads a caption.
FILLERS = {word for sentence in SENTENCES for word in sentence.split() if "{" not in word}
WORDS = ["<end>", *sorted({*FILLERS, *COLOURS, *DIRECTIONS, *RADII, *SHAPES})]
MAX_LENGTH = 12

Sample = dict[str, Any]


def make_clips(split: str, count: int) -> list[Sample]:
    """Return clips as uint8 frames, each with three to five references."""
    chance = random.Random(split)
    y, x = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    travelled = 4 * (torch.arange(FRAMES) - (FRAMES - 1) / 2).view(-1, 1, 1, 1)
    clips = []
    for number in range(count):
        options = {"colour": COLOURS, "direction": DIRECTIONS, "size": RADII, "shape": SHAPES}
        facts = {fact: chance.choice(list(choices)) for fact, choices in options.items()}
        (dx, dy), radius = DIRECTIONS[facts["direction"]], RADII[facts["size"]]
        centre_x, centre_y = (chance.uniform(13, SIDE - 13) + step * travelled for step in (dx, dy))
        inside = SHAPES[facts["shape"]]((x - centre_x) / radius, (y - centre_y) / radius)
        frames = inside * torch.tensor(COLOURS[facts["colour"]], dtype=torch.uint8).view(3, 1, 1)
        references = [sentence.format(**facts) for sentence in chance.sample(SENTENCES, chance.randint(3, 5))]
        clips.append({"ids": f"{split}{number}", "frames": frames, "references": references, "facts": facts})
    return clips


def to_tokens(captions: list[str]) -> Tensor:
    rows = [[WORDS.index(word) for word in caption.split()] for caption in captions]
    return torch.tensor([row + [0] * (MAX_LENGTH - len(row)) for row in rows])


def to_text(tokens: Tensor) -> list[str]:
    return [" ".join(WORDS[token] for token in row[: [*row, 0].index(0)]) for row in tokens.tolist()]


class Captioner(lightning.LightningModule):
    """A convolutional encoder over the stacked frames, and a recurrent decoder."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in ((3 * FRAMES, 32), (32, 48), (48, width)):
            layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.encoder = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, width))
        self.embedding = nn.Embedding(len(WORDS), width)
        self.decoder = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, len(WORDS))

    def encode(self, frames: Tensor) -> Tensor:
        return self.encoder(frames.flatten(1, 2) / 255)

    def logits(self, features: Tensor, previous: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden, state = self.decoder(self.embedding(previous) + features[:, None], state)
        return self.head(hidden), state

    def generate(self, features: Tensor, *, sample: bool = False) -> Tensor:
        """Return token ids, chosen greedily or sampled."""
        tokens, state = [features.new_zeros(len(features), 1, dtype=torch.long)], None
        for _ in range(MAX_LENGTH):
            logits, state = self.logits(features, tokens[-1], state)
            tokens.append(torch.distributions.Categorical(logits=logits).sample() if sample else logits.argmax(-1))
        return torch.cat(tokens[1:], dim=1)

    def token_log_probs(self, features: Tensor, tokens: Tensor) -> Tensor:
        logits, _ = self.logits(features, nn.functional.pad(tokens[:, :-1], (1, 0)))
        return logits.log_softmax(-1).gather(-1, tokens[..., None]).squeeze(-1)

    def training_step(self, batch: Sample, batch_idx: int) -> Tensor:
        tokens = to_tokens([random.choice(references) for references in batch["references"]]).to(self.device)
        loss = -self.token_log_probs(self.encode(batch["frames"]), tokens).mean()
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: Sample, batch_idx: int) -> dict[str, Any]:
        # This is all that CaptionEvaluator needs from the model.
        return {"ids": batch["ids"], "captions": to_text(self.generate(self.encode(batch["frames"])))}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=3e-3)


class PrintScores(lightning.Callback):
    """Leaves a line for each epoch, which the progress bar would overwrite."""

    def on_validation_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        if not trainer.sanity_checking:
            keys = ("bleu_4", "meteor", "rouge_l", "cider_d")
            scores = "  ".join(f"{key} {trainer.callback_metrics[f'val/{key}']:.3f}" for key in keys)
            module.print(f"epoch {trainer.current_epoch}:  {scores}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--devices", type=int, default=1, help="GPUs, or processes where there is none")
    parser.add_argument("--output", type=Path, default=Path("runs"), help="folder for logs, captions and checkpoints")
    parser.add_argument("--online", action="store_true", help="log to your W&B account")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    lightning.seed_everything(0)
    train, validation = make_clips("train", 1536), make_clips("val", 255)
    references = References({clip["ids"]: clip["references"] for clip in validation})

    evaluator = CaptionEvaluator(references=references)
    trainer = lightning.Trainer(
        max_epochs=options.epochs,
        devices=options.devices,
        logger=WandbLogger(project="capmetrics-quickstart", save_dir=options.output, offline=not options.online),
        log_every_n_steps=8,
        callbacks=[evaluator, ModelCheckpoint(monitor="val/cider_d", mode="max"), PrintScores()],
    )
    trainer.fit(
        Captioner(),
        DataLoader(train, batch_size=32, shuffle=True, collate_fn=collate_captions),
        DataLoader(validation, batch_size=64, collate_fn=collate_captions),
    )

    report = evaluator.last_report
    if trainer.is_global_zero and report is not None:
        for clip in list(references)[:3]:
            print(f"{clip}: {report.captions[clip]!r}, CIDEr-D {report.samples['cider_d'][clip]:.2f}")
            print(f"    reference: {references[clip][0]!r}")
        print(f"Checkpoints, predictions and reports are in {options.output}/")


if __name__ == "__main__":
    main()
