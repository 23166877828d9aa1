"""What the encoder needs from a CLIP model, whichever library it comes from."""

import hashlib
import html
import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.pixels import Preprocessing
from capmetrics_lightning.support.extras import import_extra

# Either library would turn its own spelling of these into a real start or end token.
_MARKER = re.compile(r"<(?=\|?(start|end)_?of_?text)", re.IGNORECASE)
_PROBE = "two dogs run on the grass, 3 times!"


class Vocabulary(NamedTuple):
    size: int
    start: int
    end: int


class CLIPBackbone(Backbone, ABC):
    """A CLIP model with its tokenizer and preprocessing."""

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

    @cached_property
    def image_fingerprint(self) -> str:
        """Covers all that image features depend on, such as the number of heads, which the weights do not show."""
        options = [
            (type(layer).__name__, [item for item in vars(layer).items() if isinstance(item[1], int | float)])
            for layer in self.model.modules()
        ]
        return hashlib.sha256(repr((self.checksum, options)).encode()).hexdigest()

    def _probe(self) -> int:
        """Check that the end token's features, without padding, are the library's sentence features."""
        tokens = torch.tensor([self.tokenize(_PROBE)[0]], dtype=torch.int64, device="cpu")
        ours, theirs = self.token_features(tokens)[:, -1], self._own_sentence_features(_PROBE)
        if not theirs.isfinite().all():
            raise ValueError(f"The model {self.label} gives features that are not finite. Its weights are damaged.")
        if ours.shape != theirs.shape or (ours - theirs).norm() > 1e-3 * theirs.norm():
            raise ValueError(
                f"The model {self.label} does not take a sentence's features from its end token under a causal mask, "
                "or the tokenizer belongs to another model. Use a model with CLIP's own kind of text tower."
            )
        return ours.shape[1]
