"""Texts in, one vector for each text and for each of its words out."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.isolation import plain_float32
from capmetrics_lightning.encoders.text.encoder import TextEncoder, TokenFeatures
from capmetrics_lightning.support.transfer import CPU

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# A text in parts, each with whether its vector is wanted.
Parts = tuple[tuple[str, bool], ...]


class SentenceFeatures(NamedTuple):
    """On the CPU: the unit vector of a text, and the sum of the tokens' vectors of each wanted part."""

    vector: Tensor
    parts: Tensor
    truncated: bool


class SentenceEncoder(TextEncoder):
    """Takes the mean of the last layer's token vectors, as the ``all-*`` models of Sentence Transformers are used."""

    @property
    def is_english(self) -> bool:
        # MPNet has BERT's English vocabulary at other numbers.
        return super().is_english or self.shared.model.config.model_type == "mpnet"

    def sentences(self, texts: Sequence[str], device: torch.device, *, lasting: bool) -> list[SentenceFeatures]:
        """Return the features of whole texts. ``lasting`` says that they will come again, as references do."""
        return self.features([((text.strip(), False),) for text in texts], device, lasting=lasting)

    def features(self, texts: Sequence[Parts], device: torch.device, *, lasting: bool) -> list[SentenceFeatures]:
        """Return the features of texts whose parts are joined by spaces. A part that was cut off has a zero vector."""

        def encode(missing: list[Parts]) -> Iterable[TokenFeatures]:
            pieces = list(map(self._pieces, missing))
            rows, truncated = zip(*(self.enclose(list(chain(*parts))) for parts in pieces), strict=True)
            states = self._states(rows, self.layers, device, lambda states: states)
            with plain_float32(CPU):
                return list(map(TokenFeatures, repeat([]), map(_pooled, states, pieces, missing), truncated))

        self.refresh()
        held = self.shared.features.get_many(texts, encode, lasting=lasting)
        return [SentenceFeatures(vectors[0], vectors[1:], truncated) for _, vectors, truncated in held]

    def _pieces(self, text: Parts) -> list[list[int]]:
        return [self.pieces(f" {part}" if place else part) for place, (part, _) in enumerate(text)]


def _pooled(states: Tensor, pieces: list[list[int]], text: Parts) -> Tensor:
    rows, inner, start = [torch.nn.functional.normalize(states.mean(0), dim=0)], states[1:-1], 0
    for part, (_, is_wanted) in zip(pieces, text, strict=True):
        if is_wanted:
            rows.append(inner[start : start + len(part)].sum(0))
        start += len(part)
    return torch.stack(rows)
