"""What the encoder needs from a CLIP or SigLIP model, whichever library it comes from."""

import hashlib
import html
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.pixels import Preprocessing
from capmetrics_lightning.encoders.pretrained import without_surrogates
from capmetrics_lightning.encoders.tokens import padded
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.transfer import CPU

# Either library would turn its own spelling of these into a real start or end token.
_MARKER = re.compile(r"<(?=\|?(start|end)_?of_?text)", re.IGNORECASE)
_PROBE = "two dogs run on the grass, 3 times!"


class Vocabulary(NamedTuple):
    size: int
    start: int
    end: int


class CLIPBackbone(Backbone, ABC):
    """A CLIP model with its tokenizer and preprocessing. ``family`` is what result keys call it."""

    family: ClassVar[str] = "clip"
    # Why the mean and deviation in `preprocessing` are only a guess, and the remedy; or nothing.
    unknown_normalization = ""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        label: str,
        preprocessing: Preprocessing,
        context_length: int,
        vocabulary: Vocabulary,
    ) -> None:
        super().__init__(model, label, repr(preprocessing))
        self.tokenizer, self.preprocessing = tokenizer, preprocessing
        self.context_length, self.vocabulary = context_length, vocabulary
        self.has_quick_gelu = any("QuickGELU" in type(layer).__name__ for layer in model.modules())
        self._fix_text = import_extra("ftfy", "clip").fix_text
        self.width = self._probe()

    @abstractmethod
    def image_features(self, pixels: Tensor) -> Tensor:
        """Return projected features ``[images, width]``."""

    @abstractmethod
    def token_features(self, tokens: Tensor) -> Tensor:
        """Return projected features ``[texts, length, width]`` for rows of any length up to the context's."""

    @abstractmethod
    def _word_tokens(self, text: str) -> list[int]:
        """Tokenize without start token, end token or truncation."""

    @abstractmethod
    def _own_sentence_features(self, text: str) -> Tensor:
        """Return ``[1, width]`` by the library's own tokenizer call and pooling."""

    def tokenize(self, text: str) -> tuple[list[int], bool]:
        """Return the tokens from start to end, and whether words were cut to fit."""
        # OpenAI's tokenizer cleans text in this way, and that of transformers does not.
        cleaned = html.unescape(html.unescape(self._fix_text(text)))
        tokens = self._word_tokens(_MARKER.sub("< ", " ".join(cleaned.split())))
        _, start, end = self.vocabulary
        words = [token for token in tokens if token not in (start, end)]
        room = self.context_length - 2
        return [start, *words[:room], end], len(words) > room

    def padded_length(self, row: Sequence[int]) -> int:
        """Return how many positions the model needs for these tokens."""
        return len(row)

    def text_features(self, rows: Sequence[Sequence[int]], device: torch.device) -> Iterator[Tensor]:
        """Yield unit vectors ``[tokens, width]`` for each row from ``tokenize``. The end token's is the sentence's."""
        # Under the causal mask no token sees the padding that follows it.
        for row, features in zip(rows, unit(self.token_features(padded(rows, 0, device))), strict=True):
            yield features[: len(row)]

    @cached_property
    def image_fingerprint(self) -> str:
        """Covers all that image features depend on, such as the number of heads, which the weights do not show."""
        options = [
            (type(layer).__name__, [item for item in vars(layer).items() if isinstance(item[1], int | float)])
            for layer in self.model.modules()
        ]
        return hashlib.sha256(repr((self.checksum, options)).encode()).hexdigest()

    def _probe(self) -> int:
        """Check that the end token's features are the library's sentence features."""
        (features,) = self.text_features([self.tokenize(_PROBE)[0]], CPU)
        ours, theirs = features[-1:], unit(self._own_sentence_features(_PROBE))
        if not theirs.isfinite().all():
            raise ValueError(f"The model {self.label} gives features that are not finite. Its weights are damaged.")
        if ours.shape != theirs.shape or (ours - theirs).norm() > 1e-3:
            raise ValueError(
                f"The model {self.label} does not take a sentence's features from its end token under a causal mask, "
                "as CLIP does, nor from its last position, as SigLIP does. Or the tokenizer belongs to another model."
            )
        return ours.shape[1]


class SigLIPBackbone(CLIPBackbone, ABC):
    """Reads a text in both directions, padded to the whole context, and takes the sentence from the last position.

    It has no start token. The metrics need one, so ``vocabulary.start`` lies past the model's tokens, and the
    sentence's features stand for both the start and the end.
    """

    family = "siglip"

    @property
    @abstractmethod
    def _padding(self) -> int: ...

    def tokenize(self, text: str) -> tuple[list[int], bool]:
        _, start, end = self.vocabulary
        # SigLIP 2 was trained on lower case, which its tokenizer may not know.
        tokens = self._word_tokens(" ".join(without_surrogates(text).lower().split()))
        words = [token for token in tokens if token < start and token not in (end, self._padding)]
        room = self.context_length - 1
        return [start, *words[:room], end], len(words) > room

    def padded_length(self, row: Sequence[int]) -> int:
        return self.context_length

    def text_features(self, rows: Sequence[Sequence[int]], device: torch.device) -> Iterator[Tensor]:
        filled = [[*row[1:], *[self._padding] * (self.context_length + 1 - len(row))] for row in rows]
        for row, features in zip(rows, unit(self.token_features(padded(filled, 0, device))), strict=True):
            yield torch.cat([features[-1:], features[: len(row) - 2], features[-1:]])


def siglip_vocabulary(size: int, tokenizer: Any, label: str) -> Vocabulary:
    """Return the vocabulary of a SigLIP model of ``size`` tokens, if this tokenizer of transformers fits it."""
    # The multilingual tokenizer adds a hundred markers that the model lacks.
    if not size <= len(tokenizer) <= size + 100 or None in (tokenizer.eos_token_id, tokenizer.pad_token_id):
        raise ValueError(
            f"The model {label} has {size} tokens and its tokenizer {len(tokenizer)}, or that has no end or padding "
            "token. Save the model's own beside it, or pass CLIPEncoder(model, tokenizer=...) with a loaded model."
        )
    return Vocabulary(size + 1, size, tokenizer.eos_token_id)


def unit(features: Tensor) -> Tensor:
    """Scale vectors to length 1. One of zeros becomes NaN, so that a damaged model is noticed."""
    vectors: Tensor = features / features.norm(dim=-1, keepdim=True)
    return vectors
