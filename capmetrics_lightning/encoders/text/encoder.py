"""Texts in, token vectors or attention flow out, each worked out once."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.holder import Encoder
from capmetrics_lightning.encoders.pretrained import Place, Pretrained
from capmetrics_lightning.encoders.text.backbone import TextBackbone
from capmetrics_lightning.encoders.tokens import padded, presence, run_rows
from capmetrics_lightning.kernels.attention import information_flow
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike


class TokenFeatures(NamedTuple):
    """A text's tokens from start to end and their unit vectors, on the CPU."""

    tokens: list[int]
    vectors: Tensor
    truncated: bool


class TextEncoder(Encoder[TextBackbone]):
    """Encoders that name the same model share one copy of it and one store of its features, whatever their layer.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        allow_untrained: Accept a model that is wholly or partly as it was initialised.
        batch_tokens: The most tokens that the model sees at once, padding included.
        cache_bytes: The most main memory that features take. Where encoders share a model, the largest holds.
        spill_bytes: Likewise for the disk, which takes the references that do not fit in memory.
    """

    is_public = False

    def __init__(
        self, model: PathLike, *, allow_untrained: bool, batch_tokens: int, cache_bytes: int, spill_bytes: int = 0
    ) -> None:
        self._batch_tokens = whole_number("batch_tokens", batch_tokens, 1)
        self._spill_bytes = whole_number("spill_bytes", spill_bytes, 0)
        super().__init__(
            Pretrained(Place.of(model), TextBackbone), allow_untrained=allow_untrained, cache_bytes=cache_bytes
        )

    def refresh(self) -> None:
        super().refresh()
        self.backbone.spilled.capacity = max(self.backbone.spilled.capacity, self._spill_bytes)

    def tokenize(self, text: str) -> tuple[list[int], bool]:
        """Return the tokens from start to end as BERTScore has them, and whether some were cut to fit."""
        text = text.strip()
        # RoBERTa spells a word otherwise if no space comes before it.
        return self.backbone.enclose(self.backbone.pieces(f" {text}" if text and self.backbone.marks_spaces else text))

    def token_features(
        self, texts: Sequence[str], layer: int, device: torch.device, *, lasting: bool
    ) -> list[TokenFeatures]:
        """Return the features of each text. ``lasting`` says that the texts will come again, as references do."""

        def encode(missing: list[tuple[str, int]]) -> Iterable[TokenFeatures]:
            rows, truncated = zip(*(self.tokenize(text) for text, _ in missing), strict=True)
            states = self._states(rows, layer, device, lambda states: states / states.norm(dim=-1, keepdim=True))
            return map(TokenFeatures, rows, states, truncated)

        self.refresh()
        return self.backbone.recall([(text, layer) for text in texts], encode, lasting=lasting)

    def flows(self, rows: Sequence[tuple[int, ...]], device: torch.device) -> list[float]:
        """Return the information flow of each row of tokens. Nothing attends to a padding token within a row."""

        def encode(missing: list[tuple[int, ...]]) -> Iterable[float]:
            def run(group: list[int]) -> Iterable[Tensor]:
                chosen = [missing[position] for position in group]
                tokens = padded(chosen, backbone.padding, device)
                attentions = backbone.attentions(tokens, (tokens != backbone.padding).long())
                return information_flow(attentions, presence(chosen, device).bool()).unbind()

            with self.shared.running_on(device) as backbone:
                return map(float, run_rows(backbone, list(map(len, missing)), self._batch_tokens, run))

        self.refresh()
        return self.backbone.recall(rows, encode, lasting=False)

    def _states(
        self, rows: Sequence[list[int]], layer: int, device: torch.device, finish: Callable[[Tensor], Tensor]
    ) -> list[Tensor]:
        """Return ``[tokens, width]`` on the host for each row. ``finish`` works on a whole batch of them."""

        def run(group: list[int]) -> Iterable[Tensor]:
            chosen = [rows[position] for position in group]
            states = backbone.hidden_states(padded(chosen, backbone.padding, device), presence(chosen, device), layer)
            return [whole[: len(row)] for whole, row in zip(finish(states), chosen, strict=True)]

        with self.shared.running_on(device) as backbone:
            return run_rows(backbone, list(map(len, rows)), self._batch_tokens, run)
