"""What metrics over tokenized text share."""

import struct
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.ngrams import NgramIndex
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.kernels.reference_set import ReferenceLayout, split_references
from capmetrics_lightning.metrics.base import CaptionMetric, Measured
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import warn_of_wrong_tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import (
    END_OF_SENTENCE,
    WORD_BYTES,
    content_hash,
    hash_references,
    hash_sentences,
)

Prepared = TypeVar("Prepared")

USUAL_ORDER = 4
_pack_int64 = struct.Struct("<q").pack


def _tensor_bytes(value: Any) -> int:
    if is_dataclass(value):
        return sum(_tensor_bytes(getattr(value, field.name)) for field in fields(value))
    return value.nbytes if isinstance(value, Tensor) else 0


# Small entries are charged 8 MiB, so that scoring shuffled batches cannot fill a GPU with what is never used again.
_prepared: MemoryCache[Hashable, Any] = MemoryCache(2**31, lambda _, value: max(2**23, _tensor_bytes(value)))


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


class Corpus:
    """Word hashes of candidates, each with the references of its own clip.

    Attributes:
        candidates: One row a sample.
        clips: The clip of each candidate.
        reference_hashes: For each clip, a number that stands for its tokenized references.
    """

    def __init__(self, values: Ragged) -> None:
        lengths, rest = values.first(), values.drop(1)
        self.candidates = rest.take(lengths)
        self.clips = torch.arange(len(values), device=values.device)
        clips = rest.drop(lengths)
        self.reference_hashes = clips.first()
        self._references = clips.drop(1)
        self._key = content_hash(self.reference_hashes.cpu().numpy().tobytes()), values.device

    def references(self) -> tuple[Ragged, ReferenceLayout]:
        """Return one row a reference, and their layout."""
        return split_references(self._references, END_OF_SENTENCE)

    def prepared(self, purpose: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        """Return what ``prepare`` makes of the references, shared by all metrics and epochs with the same ones."""
        value: Prepared = _prepared.get((purpose, self._key), prepare)
        return value

    def ngram_index(self, max_order: int = USUAL_ORDER) -> NgramIndex:
        """Return an index of the references up to at least this order."""
        max_order = max(max_order, USUAL_ORDER)

        def build() -> NgramIndex:
            references, layout = self.references()
            return NgramIndex.of(references, layout, max_order)

        return self.prepared(("ngrams", max_order), build)


class CountingMetric(TokenizedMetric):
    """A metric that keeps word hashes in its state and counts on all of them at once, after gathering.

    An ``update`` is then little more than a copy, and all such metrics read one index of the references.
    """

    word_separator: ClassVar[str | None] = None

    @abstractmethod
    def _count(self, corpus: Corpus) -> Tensor:
        """Return the statistics, ``[samples, columns]``."""

    def _measure(self, batch: Batch) -> Measured:
        tokenized = self.tokenizer(batch.captions)
        candidates = hash_sentences(tokenized, self.word_separator)
        clips = hash_references(batch.references, self.tokenizer, self.word_separator)
        rows = [
            _pack_int64(len(words) // WORD_BYTES) + words + clip for words, clip in zip(candidates, clips, strict=True)
        ]
        return Measured(Ragged.from_bytes(rows, self.work_device), empty=[not text.strip() for text in tokenized])

    def _statistics(self, values: Ragged) -> Tensor:
        return self._count(Corpus(values)).double()
