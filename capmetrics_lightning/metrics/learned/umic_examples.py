"""What UMIC learns from: each human caption with its image, and a wrong caption that must score lower."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import relu

from capmetrics_lightning.encoders.joint.model import JointModel
from capmetrics_lightning.text.corruptions.negatives import (
    PartOfSpeechSwaps,
    Tagger,
    drop_words,
    other_clips_caption,
    repeat_words,
    shuffle_words,
)

_MARGIN = 0.2
_SEARCHED_FOR_A_SIMILAR_CLIP = 256


class Contrasts(NamedTuple):
    right: list[str]
    wrong: list[str]
    images: list[Tensor]


class Negatives:
    """Draws evenly from swapped keywords, another clip's caption, repeated or dropped words, and shuffled words."""

    def __init__(self, clips: Sequence[Sequence[str]], rng: Random, tagger: Tagger | None = None) -> None:
        self._clips = [list(map(_plain, clip)) for clip in clips]
        self._rng = rng
        self._swaps = PartOfSpeechSwaps((caption for clip in self._clips for caption in clip), tagger)
        self._words = [set(" ".join(clip).lower().split()) for clip in self._clips]
        counts = Counter(word for words in self._words for word in words)
        self._rarity = {word: math.log(len(clips) / count) for word, count in counts.items()}

    def draw(self, clip: int, caption: str) -> str | None:
        """Return a wrong caption for the clip, which begins and ends in the manner of this right one."""
        rng, plain = self._rng, _plain(caption)
        kinds: list[Callable[[], str | None]] = [
            lambda: self._swaps(plain, rng),
            lambda: self._of_another_clip(clip),
            lambda: rng.choice([repeat_words, drop_words])(plain, rng),
            lambda: shuffle_words(plain, rng),
        ]
        for kind in rng.sample(kinds, len(kinds)):
            if (wrong := kind()) and wrong not in self._clips[clip]:
                return _punctuated_like(caption, wrong)
        return None

    def _of_another_clip(self, clip: int) -> str | None:
        rng, own = self._rng, self._clips[clip]
        if rng.random() < 0.5:
            return other_clips_caption(self._clips, clip, rng)
        # The authors find similar images with a retrieval model. Rare words in common need none.
        searched = rng.sample(range(len(self._clips)), min(len(self._clips), _SEARCHED_FOR_A_SIMILAR_CLIP))
        others = [other for other in searched if set(own).isdisjoint(self._clips[other])]
        if not others:
            return None
        # Exact sums do not depend on the order of a set, which differs between processes.
        shared = {
            other: math.fsum(map(self._rarity.__getitem__, self._words[clip] & self._words[other])) for other in others
        }
        return rng.choice(self._clips[max(others, key=shared.__getitem__)])


def ranking_loss(model: JointModel, contrasts: Contrasts) -> Tensor:
    """Return the mean of ``max(0, 0.2 + wrong - right)``, over scores that have passed the sigmoid."""
    pooled = model.pooled([*contrasts.right, *contrasts.wrong], [*contrasts.images] * 2)
    right, wrong = model.head(pooled).sigmoid().flatten().chunk(2)
    return relu(_MARGIN + wrong - right).mean()


def _plain(caption: str) -> str:
    """A capital or a full stop in mid-sentence would give a corruption away."""
    text = " ".join(caption.split()).rstrip(" .!?")
    return text[:1].lower() + text[1:]


def _punctuated_like(caption: str, plain: str) -> str:
    caption = caption.strip()
    first = plain[:1].upper() if caption[:1].isupper() else plain[:1]
    return first + plain[1:] + caption[len(caption.rstrip(" .!?")) :]
