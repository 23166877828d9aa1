"""Texts in, token vectors or attention flow out, each worked out once."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.shared import share
from capmetrics_lightning.encoders.text.backbone import TextBackbone, TextSource
from capmetrics_lightning.encoders.text.holder import BackboneHolder
from capmetrics_lightning.kernels.attention import information_flow
from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.options import whole_number


class TokenFeatures(NamedTuple):
    """A text's tokens from start to end and their unit vectors, on the CPU."""

    tokens: list[int]
    vectors: Tensor
    truncated: bool


class TextEncoder(BackboneHolder[TextBackbone]):
    """Encoders that name the same model share one copy of it and one store of its features, whatever their layer.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        allow_untrained: Accept a model that is wholly or partly as it was initialised.
        batch_tokens: The most tokens that the model sees at once, padding included.
        cache_bytes: The most main memory that features take. Where encoders share a model, the largest holds.
        spill_bytes: Likewise for the disk, which takes the references that do not fit in memory.
    """

    def __init__(
        self, model: PathLike, *, allow_untrained: bool, batch_tokens: int, cache_bytes: int, spill_bytes: int = 0
    ) -> None:
        self._batch_tokens = whole_number("batch_tokens", batch_tokens, 1)
        self._cache_bytes = whole_number("cache_bytes", cache_bytes, 0)
        self._spill_bytes = whole_number("spill_bytes", spill_bytes, 0)
        super().__init__(share(TextSource.of(model)), model, allow_untrained)

    def tokenize(self, text: str) -> tuple[list[int], bool]:
        """Return the tokens from start to end as BERTScore has them, and whether some were cut to fit."""
        text = text.strip()
        # RoBERTa spells a word otherwise if no space comes before it.
        return self.backbone.enclose(self.backbone.pieces(f" {text}" if text and self.backbone.marks_spaces else text))

    def token_features(
        self, texts: Sequence[str], layer: int, device: torch.device, *, lasting: bool
    ) -> list[TokenFeatures]:
        """Return the features of each text. ``lasting`` says that the texts will come again, as references do."""
        self._claim_room()
        found = {text: self._recall(text, layer, lasting) for text in dict.fromkeys(texts)}
        missing = [text for text, features in found.items() if features is None]
        if missing:
            rows, truncated = zip(*map(self.tokenize, missing), strict=True)
            with self.shared.running_on(device) as backbone:
                for group, tokens, present in self._batches(rows, device):
                    states = backbone.hidden_states(tokens, present.long(), layer)
                    vectors = self._finite(states / states.norm(dim=-1, keepdim=True), present).cpu()
                    for position, padded in zip(group, vectors, strict=True):
                        row, text = rows[position], missing[position]
                        # A view would keep the whole batch in memory.
                        features = found[text] = TokenFeatures(row, padded[: len(row)].clone(), truncated[position])
                        self._keep(text, layer, features, lasting)
        return [found[text] for text in texts]  # type: ignore[misc]

    def flows(self, rows: Sequence[tuple[int, ...]], device: torch.device) -> list[float]:
        """Return the information flow of each row of tokens. Nothing attends to a padding token within a row."""
        self._claim_room()
        memory = self.shared.passing
        found = {row: memory.get(row) for row in rows}
        missing = [row for row, flow in found.items() if flow is None]
        if missing:
            with self.shared.running_on(device) as backbone:
                for group, tokens, present in self._batches(missing, device):
                    flows = information_flow(backbone.attentions(tokens, (tokens != backbone.padding).long()), present)
                    for position, flow in zip(group, self._finite(flows, present[:, 0]).tolist(), strict=True):
                        found[missing[position]] = flow
                        memory.put(missing[position], flow, 40 * len(missing[position]))
        return [found[row] for row in rows]  # type: ignore[misc]

    def _batches(
        self, rows: Sequence[Sequence[int]], device: torch.device
    ) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """Yield positions, their padded tokens, and which of those are not the batch's padding."""
        for group in batches_by_length(list(map(len, rows)), self._batch_tokens):
            lengths = [len(rows[position]) for position in group]
            width = max(lengths)
            padded = [[*rows[position], *[self.backbone.padding] * width][:width] for position in group]
            present = torch.arange(width, device=device) < torch.tensor(lengths, device=device)[:, None]
            yield group, torch.tensor(padded, dtype=torch.int64, device=device), present

    def _claim_room(self) -> None:
        self.shared.allow_memory(self._cache_bytes)
        self.backbone.spilled.capacity = max(self.backbone.spilled.capacity, self._spill_bytes)

    def _recall(self, text: str, layer: int, lasting: bool) -> TokenFeatures | None:
        key = text, layer
        features: TokenFeatures | None = self.shared.lasting.get(key)
        if features is not None:
            return features
        if (vectors := self.backbone.spilled.get(key)) is not None:
            tokens, truncated = self.tokenize(text)
            return TokenFeatures(tokens, vectors, truncated)
        features = self.shared.passing.get(key)
        if features is not None and lasting:
            self._keep(text, layer, features, lasting)
        return features

    def _keep(self, text: str, layer: int, features: TokenFeatures, lasting: bool) -> None:
        size = features.vectors.nbytes + 40 * len(features.tokens) + len(text)
        self._store((text, layer), features, features.vectors, size, lasting)

    def _store(self, key: Hashable, features: object, vectors: Tensor, size: int, lasting: bool) -> None:
        """Keep the features in memory or, for a reference that finds no room there, their vectors on disk."""
        # References come round in a cycle, so making room would push out the very ones that are needed next.
        if lasting and self.shared.lasting.has_room(size):
            self.shared.lasting.put(key, features, size)
        elif not (lasting and self._spill_bytes and self.backbone.spilled.put(key, vectors)):
            self.shared.passing.put(key, features, size)

    def _finite(self, values: Tensor, present: Tensor) -> Tensor:
        if not values[present].isfinite().all():
            raise ValueError(
                f"The model {self.backbone.label} gave features that are zero or not finite. Its weights are damaged."
            )
        return values
