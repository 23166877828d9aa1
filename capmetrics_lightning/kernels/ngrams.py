"""Counting n-grams, and an inverted index of those of the references."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged, max_by, run_lengths, run_starts, spread, starts_of
from capmetrics_lightning.kernels.reference_set import ReferenceLayout
from capmetrics_lightning.kernels.search import HashedKeys, find_within

# Odd, so that multiplying modulo 2**64 loses nothing. Saved frequency tables depend on this value.
_ROLL = 0x2F4B_91D7_C35A_E68B
_NGRAMS_IN_A_PART = 2**20
_MOST_PART_BITS = 6


def extend_keys(keys: Tensor, words: Tensor) -> Tensor:
    """Return the keys of n-grams that are one word longer. The key of a unigram is its word's hash."""
    return torch.add(words, keys, alpha=_ROLL)


def ngram_keys(ngrams: Ragged) -> Tensor:
    """Return the key of each whole row of word hashes."""
    keys = torch.zeros_like(ngrams.lengths)
    for position in range(int(ngrams.lengths.max()) if len(ngrams) else 0):
        long_enough = ngrams.lengths > position
        keys[long_enough] = extend_keys(keys[long_enough], ngrams.values[ngrams.starts[long_enough] + position])
    return keys


@dataclass(frozen=True)
class NgramCounts:
    """One row for each distinct n-gram of each sentence, sorted by key and then by sentence.

    Attributes:
        orders: The n of the n-gram, minus one.
    """

    keys: Tensor
    sentences: Tensor
    orders: Tensor
    counts: Tensor

    @classmethod
    def of_occurrences(cls, keys: Tensor, sentences: Tensor, orders: Tensor) -> "NgramCounts":
        """Count occurrences, among which those of any one key are in the order of their sentences."""
        keys, origins = keys.sort(stable=True)
        sentences = sentences.index_select(0, origins)
        firsts = run_starts(keys, sentences)
        return cls(
            keys.index_select(0, firsts),
            sentences.index_select(0, firsts),
            orders.index_select(0, origins.index_select(0, firsts)),
            run_lengths(firsts, len(keys)),
        )


def count_ngrams(sentences: Ragged, max_order: int) -> NgramCounts:
    """Count the n-grams of each sentence of word hashes, for n up to ``max_order``."""
    words, owners = sentences.flatten()
    keys, whole = _windows(words, owners, max_order)
    return _count_at(owners, keys, [mask.nonzero().squeeze(1) for mask in whole])


def count_ngrams_in_parts(sentences: Ragged, max_order: int) -> Iterator[NgramCounts]:
    """Yield consecutive parts of ``count_ngrams``, each small enough to be sorted in little memory."""
    bits = min(_MOST_PART_BITS, (int(sentences.lengths.sum()) * max_order // _NGRAMS_IN_A_PART).bit_length())
    if not bits:
        yield count_ngrams(sentences, max_order)
        return
    words, owners = sentences.flatten()
    keys, whole = _windows(words, owners, max_order)
    places = []
    for key, fits in zip(keys, whole, strict=True):
        # Keys are spread evenly, so their highest bits divide them into parts of like size. The extra part is waste.
        parts = (key >> (64 - bits)).char().add_(2 ** (bits - 1)).masked_fill_(~fits, 2**bits)
        sizes = torch.bincount(parts, minlength=2**bits + 1).tolist()
        places.append(parts.argsort(stable=True).split(sizes)[:-1])
    for part in zip(*places, strict=True):
        yield _count_at(owners, keys, part)


def _windows(words: Tensor, owners: Tensor, max_order: int) -> tuple[list[Tensor], list[Tensor]]:
    """For each order, return the key of the n-gram at every position, and whether it lies within one sentence."""
    keys, whole = [words], [torch.ones_like(words, dtype=torch.bool)]
    for extra in range(1, min(max_order, len(words))):
        keys.append(extend_keys(keys[-1][:-1], words[extra:]))
        whole.append(owners[:-extra] == owners[extra:])
    return keys, whole


def _count_at(owners: Tensor, keys: list[Tensor], places: Sequence[Tensor]) -> NgramCounts:
    return NgramCounts.of_occurrences(
        torch.cat([key.index_select(0, at) for key, at in zip(keys, places, strict=True)]),
        owners.index_select(0, torch.cat(list(places))),
        torch.cat([torch.full_like(at, order, dtype=torch.int8) for order, at in enumerate(places)]),
    )


@dataclass(frozen=True)
class Matches:
    """Where the rows of an ``NgramCounts`` occur in an index.

    Attributes:
        known: The rows whose n-gram some reference holds, and ``grams`` their places in the index's keys.
        shared: The rows whose n-gram a reference of their own clip holds, and ``entries`` their entries.
    """

    known: Tensor
    grams: Tensor
    shared: Tensor
    entries: Tensor


@dataclass(frozen=True)
class NgramIndex:
    """Tells which references of a clip hold an n-gram, and how often.

    A *gram* is a distinct n-gram. An *entry* is a gram in a clip. A *posting* is a gram in a reference.

    Attributes:
        keys: The key of each gram, ascending.
        orders: The n of each gram, minus one.
        clip_counts: The number of clips that hold each gram: its document frequency.
        entry_codes: ``gram * number of clips + clip`` of each entry, ascending.
        entry_bounds: Entry ``e`` owns the postings from ``entry_bounds[e]`` to ``entry_bounds[e + 1]``.
        entry_max_counts: The highest count among each entry's postings.
    """

    layout: ReferenceLayout
    max_order: int
    keys: Tensor
    orders: Tensor
    clip_counts: Tensor
    entry_codes: Tensor
    entry_bounds: Tensor
    entry_max_counts: Tensor
    posting_references: Tensor
    posting_counts: Tensor

    @classmethod
    def of(cls, references: Ragged, layout: ReferenceLayout, max_order: int) -> "NgramIndex":
        """Index the n-grams of the references up to this order."""
        return cls.build(count_ngrams_in_parts(references, max_order), layout, max_order)

    @classmethod
    def build(cls, parts: Iterable[NgramCounts], layout: ReferenceLayout, max_order: int) -> "NgramIndex":
        """Index counted references. They are sorted by key and reference, and so by key and clip as well."""
        columns: defaultdict[str, list[Tensor]] = defaultdict(list)
        grams_before = postings_before = 0
        for postings in parts:
            clips = layout.clips.index_select(0, postings.sentences)
            entry_starts = run_starts(postings.keys, clips)
            entry_keys = postings.keys.index_select(0, entry_starts)
            gram_starts = run_starts(entry_keys)
            clip_counts = run_lengths(gram_starts, len(entry_keys))
            entry_grams = torch.repeat_interleave(clip_counts).add_(grams_before)
            posting_entries = torch.repeat_interleave(run_lengths(entry_starts, len(clips)))
            counts = postings.counts.int()
            part = {
                "keys": entry_keys.index_select(0, gram_starts),
                "orders": postings.orders.index_select(0, entry_starts.index_select(0, gram_starts)),
                "clip_counts": clip_counts.int(),
                "entry_codes": clips.index_select(0, entry_starts).add_(entry_grams, alpha=len(layout.counts)),
                "entry_bounds": entry_starts + postings_before,
                "entry_max_counts": max_by(posting_entries, counts, len(entry_starts)),
                "posting_references": postings.sentences.int(),
                "posting_counts": counts,
            }
            for name, column in part.items():
                columns[name].append(column)
            grams_before += len(gram_starts)
            postings_before += len(clips)
        columns["entry_bounds"].append(layout.counts.new_full((1,), postings_before))
        return cls(layout, max_order, **{name: torch.cat(columns.pop(name)) for name in list(columns)})

    @cached_property
    def _directory(self) -> HashedKeys:
        return HashedKeys.of(self.keys)

    @cached_property
    def _first_entries(self) -> Tensor:
        return starts_of(self.clip_counts)

    def match(self, ngrams: NgramCounts, clips: Tensor) -> Matches:
        """Look up the n-grams of candidates; candidate ``i`` describes clip ``clips[i]``."""
        known, grams = self._directory.find(ngrams.keys)
        codes = clips.index_select(0, ngrams.sentences.index_select(0, known)).add_(
            grams, alpha=len(self.layout.counts)
        )
        starts, sizes = self._first_entries.index_select(0, grams), self.clip_counts.index_select(0, grams).long()
        within_known, entries = find_within(self.entry_codes, codes, starts, sizes)
        return Matches(known, grams, known.index_select(0, within_known), entries)

    def postings(self, entries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each posting of the entries, return its position in ``entries``, its reference and its count."""
        starts = self.entry_bounds.index_select(0, entries)
        owners, places = spread(starts, self.entry_bounds[1:].index_select(0, entries) - starts)
        return owners, self.posting_references.index_select(0, places), self.posting_counts.index_select(0, places)

    def posting_grams(self) -> Iterator[tuple[slice, Tensor]]:
        """Yield consecutive stretches of the postings, with the gram of each."""
        for start in range(0, len(self.entry_codes), _NGRAMS_IN_A_PART):
            grams = self.entry_codes[start : start + _NGRAMS_IN_A_PART] // len(self.layout.counts)
            bounds = self.entry_bounds[start : start + _NGRAMS_IN_A_PART + 1]
            yield slice(int(bounds[0]), int(bounds[-1])), grams.repeat_interleave(bounds.diff())
