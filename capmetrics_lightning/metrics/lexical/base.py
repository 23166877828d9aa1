"""What metrics over tokenized text share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.clips import Clips, read_clips, split_clips
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows, gather_rows
from capmetrics_lightning.metrics.base import CaptionMetric, Measured
from capmetrics_lightning.metrics.records import Records
from capmetrics_lightning.metrics.state import state_types
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import warn_of_wrong_tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import Separator, hash_captions, hash_references

# The first release kept word hashes in the state. Under other names, theirs cannot be taken for statistics.
_COUNTED = "counted"


class TokenizedMetric(CaptionMetric):
    """A metric with a ``tokenizer`` option, which shows in its signature."""

    def __init__(
        self,
        *,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        identity: str = "",
        **kwargs: Any,
    ) -> None:
        shared = shared_tokenizer(tokenizer)
        settings = {"tokenizer": shared.name, **(settings or {})}
        super().__init__(name=name, settings=settings, identity=shared.lasting_identity + identity, **kwargs)
        self.tokenizer = shared

    def _check_language(self, batch: Batch) -> None:
        super()._check_language(batch)
        warn_of_wrong_tokenizer(self.tokenizer.name, batch.captions, batch.references)


class CountingMetric(TokenizedMetric):
    """A metric that counts on word hashes in host memory, as each batch arrives. No reference enters its state."""

    word_separator: ClassVar[Separator] = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(identity=_COUNTED, **kwargs)

    @abstractmethod
    def _count(self, candidates: Rows, references: Clips) -> Floats | Int64s:
        """Return the statistics of each clip's one candidate, ``[samples, columns]``."""

    def measure(self, batch: Batch) -> Measured:
        hashed = hash_captions(tuple(batch.captions), self.tokenizer)
        candidates = Rows.from_bytes(hashed[self.word_separator is not None])
        clips = Rows.from_bytes(hash_references(batch.references, self.tokenizer, self.word_separator))
        statistics = self._count(candidates, read_clips(clips))
        return Measured(torch.from_numpy(statistics), empty=[not words for words in hashed[0]])

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Count the word hashes that earlier releases saved after ``persistent(True)``."""
        earlier = [prefix + state for state in self._state_types_for("")]
        if all(key in state_dict for key in earlier):
            self.reset()
            self._append_counted(map(state_dict.pop, earlier))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _upgrade(self) -> None:
        super()._upgrade()
        hashes = [getattr(self, state) for state in self._state_types]
        self._rename_states(self._state_types_for(_COUNTED))
        self._append_counted(hashes)

    def _state_types_for(self, identity: str) -> dict[str, torch.dtype]:
        return state_types(repr((self.name, self.settings, self.tokenizer.lasting_identity + identity)))

    def _append_counted(self, states: Iterable[list[torch.Tensor]]) -> None:
        for chunks in zip(*states, strict=True):
            if len(records := Records.unpack(*chunks)):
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
