"""Turning captions into the arrays that both METEOR aligners read, each word and reference only once."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Literal

import numpy as np

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.compiled import share_among_threads
from capmetrics_lightning.kernels.meteor.sentences import Batch, Integers
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.text.tokenizers.choice import Tokenizer, shared_tokenizer

_WORD_CACHE_BYTES = 32 << 20
# An epoch visits every reference in turn, so a cache that is a little too small holds none when it is needed.
_REFERENCE_CACHE_BYTES = 1 << 30
_ENTRY_OVERHEAD_BYTES = 300
# Bounds the working memory, however large a batch is.
_SAMPLES_AT_ONCE = 512
_PAIRS_AT_ONCE = 4096
# Below this, starting a thread costs more than it saves.
_REFERENCE_WORDS_A_THREAD = 2500

Side = Literal["candidates", "references"]
# The identity of a tokenizer, and the references of a sample or their digest.
_Key = tuple[str, int | tuple[str, ...]]
# The rows of a sample's references, end to end, and the length of each reference.
_Prepared = tuple[Integers, list[int]]


class BatchAligner(ABC):
    """Prepares batches and shares them among threads. Subclasses describe words and align.

    Args:
        columns: How many statistics a sample has.
        word_columns: How many integers describe a word.
    """

    def __init__(self, *, columns: int, word_columns: int) -> None:
        self._columns = columns
        self._word_columns = word_columns
        self._words: MemoryCache[str, bytes] = MemoryCache(_WORD_CACHE_BYTES, _word_bytes)
        self._references: MemoryCache[_Key, _Prepared] = MemoryCache(_REFERENCE_CACHE_BYTES, _reference_bytes)
        self._candidates: MemoryCache[str, bytes] = MemoryCache(_REFERENCE_CACHE_BYTES, _candidate_bytes)

    def statistics(
        self, candidates: Sequence[str], references: Sequence[Sequence[str]], tokenizer: Tokenizer
    ) -> Integers:
        """Return a row of int64 statistics for each candidate, against the best of its references."""
        if len(candidates) != len(references) or not all(references):
            raise ValueError("Each candidate needs its own list of one or more references.")
        statistics = np.zeros((len(candidates), self._columns), np.int64)
        for start in range(0, len(candidates), _SAMPLES_AT_ONCE):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            self._fill(self._batch(candidates[part], references[part], tokenizer), statistics[part])
        return statistics

    def pair_statistics(
        self, sentences: Sequence[str], candidates: Integers, references: Integers, *, recurring: Side
    ) -> Integers:
        """Return a row of statistics for each pair. A sentence is prepared once, however many pairs it is in.

        Args:
            sentences: Tokenized text.
            candidates: The position in ``sentences`` of each pair's candidate.
            references: That of its reference.
            recurring: The side that later epochs bring again. Only that one is kept in memory.
        """
        statistics = np.zeros((len(candidates), self._columns), np.int64)
        if not len(candidates):
            return statistics
        (lefts, left), (rights, right) = (np.unique(side, return_inverse=True) for side in (candidates, references))
        texts, samples = [sentences[at] for at in lefts.tolist()], [(sentences[at],) for at in rights.tolist()]
        if recurring == "references":
            prepared = self._batch(texts, samples, shared_tokenizer("none"))
        else:
            prepared = self._batch_of_recurring_candidates(texts, samples)
        for start in range(0, len(statistics), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            self._fill(_paired(prepared, left[part], right[part]), statistics[part])
        return statistics

    @abstractmethod
    def _split_candidate(self, candidate: str) -> list[str]:
        """Return the words of a candidate."""

    @abstractmethod
    def _split_references(self, references: Sequence[str]) -> list[list[str]]:
        """Return the words of each of a sample's references."""

    @abstractmethod
    def _describe(self, words: list[str]) -> Iterator[Sequence[int]]:
        """Yield ``word_columns`` integers from 0 to 2^64 - 1 for each word."""

    @abstractmethod
    def _align(self, batch: Batch, statistics: Integers, first: int, step: int) -> None:
        """Fill every ``step``-th row of ``statistics`` from ``first`` on."""

    def _in_context(self, described: Integers, offsets: Integers) -> Integers:
        """Return the aligner's rows, given the descriptions of the words of sentences that start at ``offsets``."""
        return described

    def _fill(self, batch: Batch, statistics: Integers) -> None:
        share_among_threads(
            functools.partial(self._align, batch, statistics),
            at_most=min(len(batch.references) // _REFERENCE_WORDS_A_THREAD, len(statistics)),
        )

    def _batch(self, candidates: Sequence[str], references: Sequence[Sequence[str]], tokenizer: Tokenizer) -> Batch:
        contents = (sample.digest if isinstance(sample, ClipReferences) else tuple(sample) for sample in references)
        keys = [(tokenizer.identity, content) for content in contents]
        prepared = self._references.get_for(references, keys, functools.partial(self._prepare, tokenizer))
        rows, lengths = zip(*prepared, strict=True)
        return Batch(
            *self._encode(list(map(self._split_candidate, tokenizer(candidates)))),
            np.concatenate(rows),
            _offsets(chain.from_iterable(lengths)),
            _offsets(map(len, lengths)),
        )

    def _batch_of_recurring_candidates(self, candidates: list[str], references: Sequence[Sequence[str]]) -> Batch:
        def prepare(missing: list[str]) -> list[bytes]:
            rows, offsets = self._encode(list(map(self._split_candidate, missing)))
            return [rows[start:stop].tobytes() for start, stop in pairwise(offsets.tolist())]

        packed = self._candidates.get_many(candidates, prepare)
        split = list(map(self._split_references, references))
        rows, offsets = self._encode(list(chain.from_iterable(split)))
        words = np.frombuffer(bytearray().join(packed), rows.dtype).reshape(-1, rows.shape[1])
        starts = _offsets(map(len, packed)) // (rows.itemsize * rows.shape[1])
        return Batch(words, starts, rows, offsets, _offsets(map(len, split)))

    def _prepare(self, tokenizer: Tokenizer, samples: list[Sequence[str]]) -> Iterator[_Prepared]:
        tokenized = iter(tokenizer([reference for sample in samples for reference in sample]))
        # The first of equal references wins, so the others need no aligning.
        clips = (self._split_references(list(islice(tokenized, len(sample)))) for sample in samples)
        split = [list({tuple(words): words for words in clip}.values()) for clip in clips]
        rows, offsets = self._encode(list(chain.from_iterable(split)))
        bounds = offsets[_offsets(map(len, split))].tolist()
        for references, (start, stop) in zip(split, pairwise(bounds), strict=True):
            # A view would keep the whole batch alive, beyond the cache's limit.
            yield rows[start:stop].copy(), list(map(len, references))

    def _encode(self, sentences: list[list[str]]) -> tuple[Integers, Integers]:
        words = list(chain.from_iterable(sentences))
        numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
        packed = b"".join(self._words.get_many(list(numbers), self._pack))
        described = np.frombuffer(packed, np.int64).reshape(len(numbers), self._word_columns)
        offsets = _offsets(map(len, sentences))
        positions = np.fromiter(map(numbers.__getitem__, words), np.int64, len(words))
        return self._in_context(described.take(positions, axis=0), offsets), offsets

    def _pack(self, words: list[str]) -> Iterator[bytes]:
        return map(np.ndarray.tobytes, np.array(list(self._describe(words)), np.uint64))


def _paired(prepared: Batch, candidates: Integers, samples: Integers) -> Batch:
    candidate_words, candidate_offsets = _stretches(prepared.candidate_offsets, candidates)
    references, sample_offsets = _stretches(prepared.sample_offsets, samples)
    reference_words, reference_offsets = _stretches(prepared.reference_offsets, references)
    return Batch(
        prepared.candidates.take(candidate_words, axis=0),
        candidate_offsets,
        prepared.references.take(reference_words, axis=0),
        reference_offsets,
        sample_offsets,
    )


def _stretches(offsets: Integers, chosen: Integers) -> tuple[Integers, Integers]:
    """Return the positions within the chosen stretches, and the offsets of those when laid end to end."""
    lengths = offsets[chosen + 1] - offsets[chosen]
    bounds = np.concatenate([[0], lengths.cumsum()])
    return np.arange(bounds[-1]) + np.repeat(offsets[chosen] - bounds[:-1], lengths), bounds


def _offsets(lengths: Iterable[int]) -> Integers:
    return np.fromiter(chain([0], lengths), np.int64).cumsum()


def _word_bytes(word: str, _: bytes) -> int:
    return len(word) + _ENTRY_OVERHEAD_BYTES


def _candidate_bytes(candidate: str, rows: bytes) -> int:
    return sys.getsizeof(candidate) + len(rows) + _ENTRY_OVERHEAD_BYTES


def _reference_bytes(key: _Key, prepared: _Prepared) -> int:
    texts = () if isinstance(key[1], int) else key[1]
    return sum(map(sys.getsizeof, texts)) + prepared[0].nbytes + _ENTRY_OVERHEAD_BYTES
