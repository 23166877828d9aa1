"""What LEIC learns from: for each human caption, one wrong caption beside the same image and reference."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from capmetrics_lightning.metrics.learned.leic_network import HUMAN, MOST_WORDS, Critic, words_of
from capmetrics_lightning.metrics.learned.training import shuffled_batches
from capmetrics_lightning.metrics.learned.training_data import TrainingData
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.corruptions.negatives import other_clips_caption, permute_words, replace_words

# The paper draws evenly from the system's output, captions sampled from a captioner, and corruptions.
_MACHINE_SHARE = 2 / 3


class Examples(NamedTuple):
    images: Tensor | None
    references: list[list[str]]
    candidates: list[list[str]]
    labels: Tensor


class ExampleDraws:
    """Draws each epoch's examples anew. ``frames`` holds the features of each clip's frames, if images are used."""

    def __init__(
        self, data: TrainingData, frames: Sequence[Sequence[Tensor]] | None, vocabulary: Sequence[str], rng: Random
    ) -> None:
        self._human = [list(map(_as_read, clip)) for clip in data.references]
        self._machine = [list(map(_as_read, clip)) for clip in data.machine_captions]
        self._frames, self._vocabulary, self._rng = frames, vocabulary, rng
        self._positives = [
            (clip, number) for clip, texts in enumerate(self._human) if len(texts) > 1 for number in range(len(texts))
        ]
        lone = [name for name, texts in zip(data.ids, self._human, strict=True) if len(texts) == 1]
        reason = "LEIC learns by comparing two human captions of one clip"
        if not self._positives:
            raise ValueError(f"{reason}, and no clip has two. Pass a data set with several references a clip.")
        if lone:
            warn(InputWarning, f"{reason}, so it leaves out {len(lone)} clips that have one: {some(lone)}.")

    def batches(self, size: int) -> Iterator[Examples]:
        """Yield one epoch in batches of at most ``size`` examples, half of them human."""
        for chosen in shuffled_batches(len(self._positives), size // 2, self._rng):
            images, references, candidates = [], [], []
            for clip, number in (self._positives[position] for position in chosen):
                texts = self._human[clip]
                if (wrong := self._wrong(clip, texts[number])) is not None:
                    references += [self._rng.choice(texts[:number] + texts[number + 1 :]).split()] * 2
                    candidates += [texts[number].split(), wrong.split()]
                    images += [self._rng.choice(self._frames[clip])] * 2 if self._frames else []
            if candidates:
                labels = torch.tensor([HUMAN, 1 - HUMAN] * (len(candidates) // 2), device="cpu")
                yield Examples(torch.stack(images) if images else None, references, candidates, labels)

    def _wrong(self, clip: int, caption: str) -> str | None:
        rng = self._rng
        if self._machine[clip] and rng.random() < _MACHINE_SHARE:
            return rng.choice(self._machine[clip])
        corruptions = [
            lambda: other_clips_caption(self._human, clip, rng),
            lambda: replace_words(caption, self._vocabulary, rng),
            lambda: permute_words(caption, rng),
        ]
        return next(filter(None, (corrupt() for corrupt in rng.sample(corruptions, len(corruptions)))), None)


def critic_loss(critic: Critic, examples: Examples) -> Tensor:
    """Return the mean cross-entropy."""
    return cross_entropy(critic(examples.images, examples.references, examples.candidates), examples.labels)


def _as_read(text: str) -> str:
    """Cut first, or a corruption could lie in the part that the critic does not see."""
    return " ".join(words_of(text)[:MOST_WORDS])
