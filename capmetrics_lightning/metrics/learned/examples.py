"""The human and the wrong captions from which NNEval and LCEval learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.metrics.learned.training_data import TrainingData
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.corruptions.negatives import (
    drop_words,
    other_clips_caption,
    permute_words,
    repeat_words,
    replace_words,
)
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

HUMAN, MACHINE, OTHER_CLIP, CORRUPTED = "human", "machine", "other clip", "corrupted"

_TURNS_A_CLIP = 3


@dataclass(frozen=True)
class Examples:
    """Each human caption is followed by its rivals, which face the same references. ``kinds`` names each."""

    batch: Batch
    kinds: list[str]


def usable_clips(data: TrainingData) -> TrainingData:
    """Return the clips that have a machine caption, and a reference to spare as the human candidate."""
    tokenize = shared_tokenizer("ptb")
    usable = [
        at for at, clip in enumerate(data.references) if data.machine_captions[at] and len(set(tokenize(clip))) > 1
    ]
    needs = "a machine caption and two different references"
    if len(usable) < 2:
        raise ValueError(f"Fitting needs at least 2 clips with {needs}, and {len(usable)} have them. Pass more.")
    if lacking := [data.ids[at] for at in sorted(set(range(len(data))).difference(usable))]:
        warn(InputWarning, f"{len(lacking)} of {len(data)} clips lack {needs}, and are left out: {some(lacking)}.")
    return data.select(usable)


def draw_examples(data: TrainingData, rng: Random, *, corruptions: bool) -> Examples:
    """Let up to three references of each usable clip take a turn as the candidate, against the others."""
    tokenize = shared_tokenizer("ptb")
    clips = [tokenize(clip) for clip in data.references]
    vocabulary = sorted({word for clip in clips for caption in clip for word in caption.split()})
    replace = partial(replace_words, vocabulary=vocabulary)
    spoilers: list[Callable[..., str | None]] = [replace, permute_words, repeat_words, drop_words]
    ids: list[str] = []
    examples = Examples(Batch([], ids, []), [])
    for position, (clip, machine) in enumerate(zip(clips, data.machine_captions, strict=True)):
        distinct = list(dict.fromkeys(clip))
        machine = tuple(rng.sample(machine, len(machine)))
        for turn, human in enumerate(rng.sample(distinct, min(_TURNS_A_CLIP, len(distinct)))):
            # A copy of the candidate among its references would give it away.
            texts = zip(data.references[position], clip, strict=True)
            others = ClipReferences(text for text, tokenized in texts if tokenized != human)
            candidates: dict[str, str | None] = {HUMAN: human, MACHINE: machine[turn % len(machine)]}
            if corruptions:
                candidates[OTHER_CLIP] = other_clips_caption(clips, position, rng)
                candidates[CORRUPTED] = rng.choice(spoilers)(human, rng=rng)
            for kind, caption in candidates.items():
                if caption is not None:
                    examples.kinds.append(kind)
                    examples.batch.captions.append(caption)
                    examples.batch.references.append(others)
                    ids.append(data.ids[position])
    return examples
