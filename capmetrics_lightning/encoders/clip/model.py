"""What the encoder needs from a CLIP or SigLIP model, whichever library it comes from."""

import hashlib
import html
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.pixels import Preprocessing, normalized
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.encoders.tokens import padded, without_surrogates
from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.transfer import CPU

# Either library would turn its own spelling of these into a real start or end token.
_MARKER = re.compile(r"<(?=\|?(start|end)_?of_?text)", re.IGNORECASE)
_PROBE = "two dogs run on the grass, 3 times!"


class Vocabulary(NamedTuple):
    size: int
    start: int
    end: int


class SharedCLIP(SharedModel, ABC):
    """A CLIP or SigLIP model with its tokenizer and preprocessing. ``family`` is what result keys call it.

    SigLIP reads a text in both directions, padded to the whole context, and takes the sentence from the last position.
    It has no start token. The metrics need one, so ``vocabulary.start`` lies past the model's tokens, and the
    sentence's features stand for both the start and the end.

    Args:
        padding: SigLIP's padding token; None for CLIP.
    """

    processor: Preprocessing
    # Of a model that the user holds, the weights as they were copied.
    host_weights: dict[str, Tensor]

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        label: str,
        preprocessing: Preprocessing,
        context_length: int,
        vocabulary: Vocabulary,
        padding: int | None = None,
    ) -> None:
        super().__init__(model, label, repr(preprocessing), tokenizer=tokenizer, processor=preprocessing)
        self.family, self._padding = ("clip", 0) if padding is None else ("siglip", padding)
        self.kind = type(self), self.family
        self.context_length, self.vocabulary = context_length, vocabulary
        self.has_quick_gelu = any("QuickGELU" in type(layer).__name__ for layer in model.modules())
        self._fix_text = import_extra("ftfy", "clip").fix_text
        self.width = self._probe()

    @abstractmethod
    def image_features(self, pixels: Tensor) -> Tensor:
        """Return projected features ``[images, width]``."""

    @abstractmethod
    def token_features(self, tokens: Tensor) -> Tensor:
        """Return projected features ``[texts, length, width]`` for the rows that ``text_features`` pads."""

    @abstractmethod
    def _word_tokens(self, text: str) -> list[int]:
        """Tokenize without start token, end token or truncation."""

    @abstractmethod
    def _own_sentence_features(self, text: str) -> Tensor:
        """Return ``[1, width]`` by the library's own tokenizer call and pooling."""

    def tokenize(self, text: str) -> tuple[list[int], bool]:
        """Return the tokens from start to end, and whether words were cut to fit."""
        _, start, end = self.vocabulary
        if self.family == "siglip":
            # SigLIP 2 was trained on lower case, which its tokenizer may not know.
            tokens = self._word_tokens(" ".join(without_surrogates(text).lower().split()))
            words = [token for token in tokens if token < start and token not in (end, self._padding)]
            room = self.context_length - 1
        else:
            # OpenAI's tokenizer cleans text in this way, and that of transformers does not.
            cleaned = html.unescape(html.unescape(self._fix_text(text)))
            tokens = self._word_tokens(_MARKER.sub("< ", " ".join(cleaned.split())))
            words = [token for token in tokens if token not in (start, end)]
            room = self.context_length - 2
        return [start, *words[:room], end], len(words) > room

    def batches(self, rows: Sequence[Sequence[int]], budget: int, device: torch.device) -> Iterator[list[int]]:
        """Yield the positions of rows that ``text_features`` reads together, in at most ``budget`` places."""
        return batches_by_length([self.context_length if self.family == "siglip" else len(row) for row in rows], budget)

    def text_features(self, rows: Sequence[Sequence[int]], device: torch.device) -> Iterator[Tensor]:
        """Yield unit vectors ``[tokens, width]`` for each row from ``tokenize``. The end token's is the sentence's."""
        if self.family == "siglip":
            filled = [[*row[1:], *[self._padding] * (self.context_length + 1 - len(row))] for row in rows]
            for row, features in zip(rows, unit(self.token_features(padded(filled, 0, device))), strict=True):
                yield torch.cat([features[-1:], features[: len(row) - 2], features[-1:]])
        else:
            # Under the causal mask no token sees the padding that follows it.
            for row, features in zip(rows, unit(self.token_features(padded(rows, 0, device))), strict=True):
                yield features[: len(row)]

    def encode_crops(self, crops: Tensor) -> Tensor:
        """Return unit vectors for uint8 images of the model's size."""
        return unit(self.image_features(normalized(crops, self.processor)))

    @cached_property
    def image_fingerprint(self) -> str:
        """Covers all that image features depend on, such as the number of heads, which the weights do not show."""
        options = [
            (type(layer).__name__, [item for item in vars(layer).items() if isinstance(item[1], int | float)])
            for layer in self.model.modules()
        ]
        precision = "" if self.precision == "float32" else self.precision
        return hashlib.sha256((repr((self.checksum, options)) + precision).encode()).hexdigest()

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
    features = features.to(torch.promote_types(features.dtype, torch.float32))
    vectors: Tensor = features / features.norm(dim=-1, keepdim=True)
    return vectors
