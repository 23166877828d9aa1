"""Counting n-grams, and an inverted index of those of the references."""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged, find, max_by, run_lengths, run_starts, spread
from capmetrics_lightning.kernels.reference_set import ReferenceLayout

# Odd, so that multiplying modulo 2**64 loses nothing. Saved frequency tables depend on this value.
_ROLL = 0x2F4B_91D7_C35A_E68B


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
    rolled = words
    keys, homes = [words], [owners]
    for extra in range(1, min(max_order, len(words))):
        rolled = extend_keys(rolled[:-1], words[extra:])
        within_sentence = (owners[:-extra] == owners[extra:]).nonzero().squeeze(1)
        keys.append(rolled.index_select(0, within_sentence))
        homes.append(owners.index_select(0, within_sentence))
    orders = [torch.full_like(part, order, dtype=torch.int8) for order, part in enumerate(keys)]
    return NgramCounts.of_occurrences(torch.cat(keys), torch.cat(homes), torch.cat(orders))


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
    def build(cls, postings: NgramCounts, layout: ReferenceLayout, max_order: int) -> "NgramIndex":
        """Index the counted references. They are sorted by key and reference, and so by key and clip as well."""
        total = len(postings.keys)
        clips = layout.clips.index_select(0, postings.sentences)
        entry_starts = run_starts(postings.keys, clips)
        entry_clips = clips.index_select(0, entry_starts)
        entry_keys = postings.keys.index_select(0, entry_starts)
        gram_starts = run_starts(entry_keys)
        clip_counts = run_lengths(gram_starts, len(entry_keys))
        counts = postings.counts.int()
        posting_entries = torch.repeat_interleave(run_lengths(entry_starts, total))
        return cls(
            layout=layout,
            max_order=max_order,
            keys=entry_keys.index_select(0, gram_starts),
            orders=postings.orders.index_select(0, entry_starts.index_select(0, gram_starts)),
            clip_counts=clip_counts.int(),
            entry_codes=entry_clips.add_(torch.repeat_interleave(clip_counts), alpha=len(layout.counts)),
            entry_bounds=torch.cat([entry_starts, entry_starts.new_full((1,), total)]),
            entry_max_counts=max_by(posting_entries, counts, len(entry_starts)),
            posting_references=postings.sentences.int(),
            posting_counts=counts,
        )

    def match(self, ngrams: NgramCounts, clips: Tensor) -> Matches:
        """Look up the n-grams of candidates; candidate ``i`` describes clip ``clips[i]``."""
        known, grams = find(self.keys, ngrams.keys)
        codes = clips.index_select(0, ngrams.sentences.index_select(0, known))
        within_known, entries = find(self.entry_codes, codes.add_(grams, alpha=len(self.layout.counts)))
        return Matches(known, grams, known.index_select(0, within_known), entries)

    def postings(self, entries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each posting of the entries, return its position in ``entries``, its reference and its count."""
        starts = self.entry_bounds.index_select(0, entries)
        owners, places = spread(starts, self.entry_bounds.index_select(0, entries + 1) - starts)
        return owners, self.posting_references.index_select(0, places), self.posting_counts.index_select(0, places)

    def posting_grams(self) -> Tensor:
        """Return the gram of every posting."""
        entry_grams = torch.repeat_interleave(self.clip_counts.long())
        return entry_grams.repeat_interleave(self.entry_bounds.diff())
