"""Metrics over tokenized text with state, and the state dicts that release 0.1 saved of them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from capmetrics_lightning.kernels.clips import split_clips
from capmetrics_lightning.kernels.rows import gather_rows
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.lexical.base import CountingScorer, TokenizedScorer
from capmetrics_lightning.metrics.state import state_types, unpack
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.support.transfer import as_tensor
from capmetrics_lightning.text.tokenizers.language import Language


class TokenizedMetric(TokenizedScorer, CaptionMetric):
    def _earlier_state_types(self) -> dict[str, torch.dtype]:
        """Its default tokenizer was that of English."""
        return self._state_types_for(self._state_identity)

    def _state_types_for(self, identity: str) -> dict[str, torch.dtype]:
        tokenizer = self.tokenizer.for_language(Language.ENGLISH)
        settings = self.settings | {"tokenizer": tokenizer.name}
        return state_types(repr((self.name, settings, tokenizer.lasting_identity + identity)))


class CountingMetric(CountingScorer, TokenizedMetric):
    # The first release kept word hashes in the state. Under other names, theirs cannot be taken for statistics.
    _state_identity = "counted"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Count the word hashes that earlier releases saved after ``persistent(True)``."""
        earlier = [prefix + state for state in self._state_types_for("")] if state_dict else []
        if earlier and all(key in state_dict for key in earlier):
            self.reset()
            self.add_word_hashes(map(state_dict.pop, earlier))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def add_word_hashes(self, states: Iterable[list[Any]]) -> None:
        # These are the three states that the first release saved.
        for chunks in zip(*states, strict=True):
            if len(records := unpack(*map(as_tensor, chunks))):
                self._append(self._counted(records))

    def _counted(self, records: Records) -> Records:
        """A sample's values are the length of its caption, the caption's words, and what ``hash_clip`` gives."""
        hashes, starts = records.numbers.cpu().numpy(), records.starts
        middles = starts + 1 + hashes[starts]
        clips = split_clips(hashes, middles, starts + records.lengths)
        statistics = self._count(gather_rows(hashes, starts + 1, middles), clips).astype(np.float64)
        samples, columns = statistics.shape
        numbers = torch.from_numpy(statistics.ravel().view(np.int64))
        return replace(records, numbers=numbers, starts=np.arange(samples) * columns, lengths=np.full(samples, columns))
