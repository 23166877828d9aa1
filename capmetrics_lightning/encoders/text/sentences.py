"""Texts in, one vector for each text and for each of its words out."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.text.encoder import TextEncoder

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

    def sentences(self, texts: Sequence[str], device: torch.device, *, lasting: bool) -> list[SentenceFeatures]:
        """Return the features of whole texts. ``lasting`` says that they will come again, as references do."""
        return self.features([((text.strip(), False),) for text in texts], device, lasting=lasting)

    def features(self, texts: Sequence[Parts], device: torch.device, *, lasting: bool) -> list[SentenceFeatures]:
        """Return the features of texts whose parts are joined by spaces. A part that was cut off has a zero vector."""
        self._claim_room()
        found = {text: self._held(text, lasting) for text in dict.fromkeys(texts)}
        missing = [text for text, features in found.items() if features is None]
        if missing:
            pieces = [self._pieces(text) for text in missing]
            rows, truncated = zip(*(self.backbone.enclose(list(chain(*parts))) for parts in pieces), strict=True)
            with self.shared.running_on(device) as backbone:
                for group, tokens, present in self._batches(rows, device):
                    states = self._finite(backbone.hidden_states(tokens, present.long(), backbone.layers), present)
                    for place, padded in zip(group, states.cpu(), strict=True):
                        stacked = _pooled(padded[: len(rows[place])], pieces[place], missing[place])
                        found[missing[place]] = self._hold(missing[place], stacked, truncated[place], lasting)
        return [found[text] for text in texts]  # type: ignore[misc]

    def _pieces(self, text: Parts) -> list[list[int]]:
        return [self.backbone.pieces(f" {part}" if place else part) for place, (part, _) in enumerate(text)]

    def _held(self, text: Parts, lasting: bool) -> SentenceFeatures | None:
        if (held := self.shared.lasting.get(text)) is not None:
            return _unstacked(*held)
        if (stacked := self.backbone.spilled.get(text)) is not None:
            return _unstacked(stacked, self.backbone.enclose(list(chain(*self._pieces(text))))[1])
        if (held := self.shared.passing.get(text)) is None:
            return None
        return self._hold(text, held[0], held[1], lasting) if lasting else _unstacked(*held)

    def _hold(self, text: Parts, stacked: Tensor, truncated: bool, lasting: bool) -> SentenceFeatures:
        size = stacked.nbytes + sum(120 + len(part) for part, _ in text)
        self._store(text, (stacked, truncated), stacked, size, lasting)
        return _unstacked(stacked, truncated)


def _pooled(states: Tensor, pieces: list[list[int]], text: Parts) -> Tensor:
    rows, inner, start = [torch.nn.functional.normalize(states.mean(0), dim=0)], states[1:-1], 0
    for part, (_, is_wanted) in zip(pieces, text, strict=True):
        if is_wanted:
            rows.append(inner[start : start + len(part)].sum(0))
        start += len(part)
    return torch.stack(rows)


def _unstacked(stacked: Tensor, truncated: bool) -> SentenceFeatures:
    return SentenceFeatures(stacked[0], stacked[1:], truncated)
