"""What metrics over tokenized text share."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import torch

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.clips import Clips, read_clips, split_clips
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows, gather_rows
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.state import state_types
from capmetrics_lightning.scoring.language_checks import reference_language
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.text.cleaning import Cleaning
from capmetrics_lightning.text.tokenizers.choice import AUTO, Tokenizer, TokenizerChoice, joint_name, shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import Language, tokenizer_objection
from capmetrics_lightning.text.tokenizers.word_hashes import Separator, hash_captions, hash_references

# The first release kept word hashes in the state. Under other names, theirs cannot be taken for statistics.
_COUNTED = "counted"


class TokenizedMetric(CaptionMetric):
    """A metric with a ``tokenizer`` option, which shows in its signature."""

    _state_identity = ""

    def __init__(
        self,
        *,
        tokenizer: TokenizerChoice = AUTO,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        identity: str = "",
        **kwargs: Any,
    ) -> None:
        shared = shared_tokenizer(tokenizer)
        settings = {"tokenizer": shared.name, **(settings or {})}
        super().__init__(
            name=name, settings=settings, identity=shared.lasting_identity + self._state_identity + identity, **kwargs
        )
        self.tokenizer = shared

    def objection_to(self, language: Language) -> str:
        return super().objection_to(language) or tokenizer_objection(self.tokenizer.name, language)

    def with_defaults(self, cleaning: Cleaning, tokenizer: TokenizerChoice | None = None) -> CaptionMetric:
        metric, option = super().with_defaults(cleaning), self.option_parameters().get("tokenizer")
        if tokenizer is None or option is None or self.tokenizer.name != option.default:
            return metric
        other = copy.copy(cast(TokenizedMetric, metric))
        other.tokenizer = shared_tokenizer(tokenizer)
        other._save_as(tokenizer=tokenizer)
        other.settings = self.settings | {"tokenizer": other.tokenizer.name}
        return other

    @property
    def _depends_on_language(self) -> bool:
        return True

    def _language_objection(self, marks: Sequence[int], *, splits_by_references: bool = False) -> str:
        return super()._language_objection(marks, splits_by_references=self.tokenizer.name == AUTO)

    def _with_tokenizer(self, batch: Batch) -> tuple[Batch, Tokenizer]:
        """Return the batch's one tokenizer. If its clips need several, their text is tokenized here."""
        tokenizers = self.tokenizer.for_clips(batch.references)
        if len(set(tokenizers)) == 1:
            return batch, tokenizers[0]
        captions = [tokenizer([text])[0] for tokenizer, text in zip(tokenizers, batch.captions, strict=True)]
        clips = [ClipReferences(tokenizer(clip)) for tokenizer, clip in zip(tokenizers, batch.references, strict=True)]
        return replace(batch, captions=captions, references=clips), shared_tokenizer("none")

    def _tokenizer_name(self, records: Records) -> str:
        """Name what ``"auto"`` has stood for. Without references that would change from run to run."""
        if not (self.needs_references and len(records)):
            return self.tokenizer.name
        return joint_name(self.tokenizer.for_language(reference_language(marks)) for marks in set(records.marks))

    def _signature(self, records: Records) -> dict[str, Any]:
        signature = super()._signature(records)
        signature["metrics"][self.name]["tokenizer"] = self._tokenizer_name(records)
        return signature

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Take the states that release 0.1 saved under its default tokenizer."""
        # Without saved states, a metric from a checkpoint need not be built yet.
        names = self._state_types_for(self._state_identity) if state_dict else self._state_types
        for earlier, state in zip(names, self._state_types, strict=True):
            if prefix + earlier in state_dict:
                state_dict[prefix + state] = state_dict.pop(prefix + earlier)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _state_types_for(self, identity: str) -> dict[str, torch.dtype]:
        tokenizer = self.tokenizer.for_language(Language.ENGLISH)
        settings = self.settings | {"tokenizer": tokenizer.name}
        return state_types(repr((self.name, settings, tokenizer.lasting_identity + identity)))


class CountingMetric(TokenizedMetric):
    """A metric that counts on word hashes in host memory, as each batch arrives. No reference enters its state."""

    word_separator: ClassVar[Separator] = None
    _state_identity = _COUNTED

    @abstractmethod
    def _count(self, candidates: Rows, references: Clips) -> Floats | Int64s:
        """Return the statistics of each clip's one candidate, ``[samples, columns]``."""

    def measure(self, batch: Batch) -> Measured:
        batch, tokenizer = self._with_tokenizer(batch)
        hashed = hash_captions(tuple(batch.captions), tokenizer)
        candidates = Rows.from_bytes(hashed[self.word_separator is not None])
        clips = Rows.from_bytes(hash_references(batch.references, tokenizer, self.word_separator))
        statistics = self._count(candidates, read_clips(clips))
        return Measured(torch.from_numpy(statistics), empty=[not words for words in hashed[0]])

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Count the word hashes that earlier releases saved after ``persistent(True)``."""
        earlier = [prefix + state for state in self._state_types_for("")] if state_dict else []
        if earlier and all(key in state_dict for key in earlier):
            self.reset()
            self.add_word_hashes(map(state_dict.pop, earlier))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def add_word_hashes(self, states: Iterable[list[Any]]) -> None:
        """Count the three states that the first release saved, and add the samples."""
        for chunks in zip(*states, strict=True):
            if len(records := Records.unpack(*map(torch.as_tensor, chunks))):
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
