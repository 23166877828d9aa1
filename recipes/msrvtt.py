"""Train a small captioner on frozen SigLIP features of real clips: with cross-entropy, then on a reward.

    python recipes/msrvtt.py VIDEOS ANNOTATIONS [--features FILE] [--reward cider_d siglip] --output runs/msrvtt

Of the clips in VIDEOS, in id order, the last fifth is held out. A tenth of the others chooses the checkpoints.
In a mix, CIDEr-D has four shares of the influence and each other reward one, unless --shares gives others.
`--reward none` goes on with cross-entropy instead, as a control.
"""

import argparse
import random
import re
from collections import Counter
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import WandbLogger
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader

from capmetrics_lightning import (
    CaptionEvaluator,
    CIDErDReward,
    CLIPScoreReward,
    MetricReward,
    References,
    RewardMix,
    RewardMonitor,
    SelfCritical,
    read_frames,
    self_critical_mask,
)

REWARDS = ("cider_d", "siglip", "fidelity", "none")
METRICS = ["bleu", "meteor", "rouge_l", "cider_d", "length", "distinct_captions", "dangling_endings"]
# This id starts, ends and pads a caption.
END = 0
FRAMES, MAX_LENGTH, SAMPLES = 4, 20, 5

Batch = dict[str, Any]


def encode_videos(files: dict[str, Path], siglip: str, cache: Path) -> None:
    """Write the unit vectors of each clip's frames. That takes about a second a clip on two cores."""
    from transformers import AutoImageProcessor, SiglipVisionModel

    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor, model = AutoImageProcessor.from_pretrained(siglip), SiglipVisionModel.from_pretrained(siglip).to(device)
    features = {}
    for name, path in files.items():
        with torch.no_grad():
            pixels = processor(list(read_frames(path, FRAMES)), return_tensors="pt").to(device)
            features[name] = nn.functional.normalize(model(**pixels).pooler_output).half().cpu()
    save_file(features, partial := cache.with_suffix(".partial"))
    partial.replace(cache)


class Vocabulary:
    """The words that occur at least three times. `rows` has each clip's references that need no other."""

    def __init__(self, references: dict[str, Any]) -> None:
        clips = {name: [re.findall(r"\w+", text.lower()) for text in clip] for name, clip in references.items()}
        counts = Counter(word for clip in clips.values() for words in clip for word in words)
        self.words = ["", *sorted(word for word, count in counts.items() if count >= 3)]
        numbers = {word: number for number, word in enumerate(self.words)}
        self.rows = {
            name: [[numbers[word] for word in words] for words in clip if all(word in numbers for word in words)]
            for name, clip in clips.items()
        }

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [" ".join(self.words[token] for token in row[: [*row, END].index(END)]) for row in rows]


class Decoder(nn.Module):
    """A GRU that is given the clip's vector with every word."""

    def __init__(self, words: int, features: int, width: int = 256) -> None:
        super().__init__()
        self.clip, self.embedding = nn.Linear(features, width), nn.Embedding(words, width)
        self.gru, self.head, self.dropout = (
            nn.GRU(width, width, batch_first=True),
            nn.Linear(width, words),
            nn.Dropout(0.3),
        )

    def forward(self, clips: Tensor, previous: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        clip = self.clip(clips)[:, None]
        hidden, state = self.gru(self.dropout(self.embedding(previous)) + clip, state)
        return self.head(self.dropout(hidden + clip)), state

    def logits(self, clips: Tensor, tokens: Tensor) -> Tensor:
        return self(clips, nn.functional.pad(tokens[:, :-1], (1, 0), value=END))[0]

    def sample(self, clips: Tensor, greedy: bool = False) -> Tensor:
        tokens, state = torch.full((len(clips), 1), END, device=clips.device), None
        while tokens.shape[1] <= MAX_LENGTH and not (tokens[:, 1:] == END).any(1).all():
            logits, state = self(clips, tokens[:, -1:], state)
            chosen = logits.argmax(-1) if greedy else logits[:, 0].softmax(-1).multinomial(1)
            tokens = torch.cat([tokens, chosen], 1)
        return tokens[:, 1:]


class Captioner(lightning.LightningModule):
    """Trains with cross-entropy, or on a reward. `val_reward` is that reward with the validation references."""

    def __init__(
        self, decoder: Decoder, vocabulary: Vocabulary, rate: float, reward: Any = None, val_reward: Any = None
    ) -> None:
        super().__init__()
        self.decoder, self.vocabulary, self.rate, self.val_reward = decoder, vocabulary, rate, val_reward
        self.step = reward and SelfCritical(
            reward, SAMPLES, decode=vocabulary.decode, eos_id=END, sample=Decoder.sample, logits=Decoder.logits
        )

    def training_step(self, batch: Batch, batch_idx: int) -> Any:
        # Without noise, the decoder would tell so few clips apart by details of their vectors.
        clips = batch["clips"] + torch.randn_like(batch["clips"])
        if self.step:
            return self.step(self.decoder, clips, batch["ids"])
        rows = [random.choice(self.vocabulary.rows[name] or [[]]) for name in batch["ids"] * SAMPLES]
        length = min(MAX_LENGTH, max(map(len, rows)) + 1)
        tokens = torch.tensor([(row + [END] * length)[:length] for row in rows], device=self.device)
        logits, counted = self.decoder.logits(clips.repeat(SAMPLES, 1), tokens), self_critical_mask(tokens, END)
        return nn.functional.cross_entropy(logits[counted], tokens[counted])

    def test_step(self, batch: Batch, batch_idx: int) -> Batch:
        tokens = self.decoder.sample(batch["clips"], greedy=True)
        return {"ids": batch["ids"], "captions": self.vocabulary.decode(tokens.tolist())}

    def validation_step(self, batch: Batch, batch_idx: int) -> Batch:
        output = self.test_step(batch, batch_idx)
        if self.val_reward:
            rewards = self.val_reward([[caption] for caption in output["captions"]], batch["ids"])
            self.log("val/reward", rewards.mean().item(), batch_size=len(rewards), sync_dist=True)
        return output

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), lr=self.rate)
        return [optimizer], [torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, self.trainer.max_epochs)]


def make_reward(options: argparse.Namespace, references: dict[str, Any], features: dict[str, Tensor]) -> Any:
    makers = {
        "cider_d": lambda: CIDErDReward(references),
        "siglip": lambda: CLIPScoreReward(features, model=options.siglip, num_frames=None),
        "fidelity": lambda: MetricReward("fidelity", references, key="fidelity"),
    }
    parts = {name: makers[name]() for name in options.reward if name != "none"}
    shares = dict(zip(parts, options.shares or [4 if name == "cider_d" else 1 for name in parts], strict=True))
    return RewardMix(parts, shares=shares) if len(parts) > 1 else next(iter(parts.values()), None)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, help="a folder with a file for each id")
    parser.add_argument("annotations", help="the references, in any layout that References.load reads")
    parser.add_argument("--features", type=Path, help="safetensors with each id's frame vectors; else they are made")
    parser.add_argument("--reward", nargs="+", default=["cider_d"], metavar="NAME", help=", ".join(REWARDS))
    parser.add_argument("--shares", type=float, nargs="+", help="one for each reward")
    parser.add_argument("--epochs", type=int, nargs=2, default=[20, 12], metavar=("CROSS_ENTROPY", "SELF_CRITICAL"))
    parser.add_argument("--siglip", default="google/siglip-base-patch16-224", help="the model of features and reward")
    parser.add_argument("--devices", type=int, default=1, help="GPUs, or processes where there is none")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("runs/msrvtt"), help="for reports, logs and checkpoints")
    parser.add_argument("--online", action="store_true", help="log to your W&B account")
    options = parser.parse_args()
    options.reward = ",".join(options.reward).split(",")
    if not set(options.reward) <= set(REWARDS):
        parser.error(f"--reward takes {', '.join(REWARDS)}, not {options.reward}")
    if options.shares and len(options.shares) != len(options.reward):
        parser.error("--shares takes one number for each reward")
    return options


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    references = References.load(options.annotations)
    files = {path.stem: path for path in sorted(options.videos.iterdir()) if path.stem in references}
    if len(files) < 20:
        raise SystemExit(f"Only {len(files)} files of {options.videos} are named for an id of {options.annotations}.")
    cache = options.features or options.output / f"{re.sub(r'[^a-zA-Z0-9]+', '-', options.siglip)}.safetensors"
    if not (options.features or cache.exists()):
        encode_videos(files, options.siglip, cache)
    features = load_file(cache)
    if missing := [name for name in files if name not in features]:
        raise SystemExit(f"{cache} lacks {len(missing)} of the clips, such as {missing[:3]}.")

    ids = sorted(files, key=lambda name: (len(name), name))
    seen = len(ids) * 4 // 5
    train, val, test = ids[: seen - seen // 10], ids[seen - seen // 10 : seen], ids[seen:]
    train_references = {name: references[name] for name in train}
    vectors = {name: features[name].float().mean(0) for name in ids}
    known = torch.stack([vectors[name] for name in train])
    centre, scale = known.mean(0), known.var(0).mean().sqrt()

    def loader(names: list[str], batch_size: int = 32, *, shuffle: bool = False) -> DataLoader[Batch]:
        clips: Any = [{"ids": name, "clips": (vectors[name] - centre) / scale} for name in names]
        return DataLoader(clips, batch_size, shuffle)

    lightning.seed_everything(options.seed)
    vocabulary = Vocabulary(train_references)
    decoder = Decoder(len(vocabulary.words), len(centre))
    # Made now, so that a missing model stops the job before the first stage and not after it.
    reward = make_reward(options, train_references, features)
    val_reward = reward and reward.with_references({name: references[name] for name in val})
    logger = WandbLogger(project="capmetrics-msrvtt", save_dir=options.output, offline=not options.online)

    def run_stage(stage: str, module: Captioner, epochs: int, batch_size: int) -> None:
        evaluator = CaptionEvaluator(references, METRICS, videos=options.videos, prefix=stage)
        monitor = "val/reward" if module.step else f"val/{stage}/cider_d"
        best = ModelCheckpoint(options.output / "checkpoints" / stage, "best", monitor=monitor, mode="max")
        callbacks = [evaluator, best, *([RewardMonitor(train_references)] if module.step else [])]
        trainer = lightning.Trainer(
            max_epochs=epochs, devices=options.devices, logger=logger, log_every_n_steps=8, callbacks=callbacks
        )
        trainer.fit(module, loader(train, batch_size, shuffle=True), loader(val))
        # The decoder keeps the chosen weights for the next stage.
        trainer.test(module, loader(test), ckpt_path=best.best_model_path, verbose=False)
        if trainer.is_global_zero and evaluator.last_report:
            evaluator.last_report.save(options.output / f"{stage}.report.json")
            print(f"After {stage}, on {len(test)} held-out clips:\n{evaluator.last_report}")

    run_stage("cross_entropy", Captioner(decoder, vocabulary, 3e-3), options.epochs[0], 32)
    run_stage("self_critical", Captioner(decoder, vocabulary, 5e-4, reward, val_reward), options.epochs[1], 16)


if __name__ == "__main__":
    main()
