"""Pairs of words in sentence order, with gaps between them."""

import numpy as np

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.rows import Int64s, Rows


@compiled
def shared_skip_bigrams(candidates: Rows, references: Clips, reach: int, unigrams: bool) -> Int64s:
    """Count the pairs at most ``reach`` words apart that each reference shares with the one candidate of its clip.

    Pairs are never listed: for each first word, one pass over both sentences counts all the second words.
    """
    words, ends = references.sentences
    shared = np.zeros(len(ends) - 1, np.int64)
    for clip in range(len(references.bounds) - 1):
        candidate = candidates.values[candidates.bounds[clip] : candidates.bounds[clip + 1]]
        for reference in range(references.bounds[clip], references.bounds[clip + 1]):
            distinct, theirs, ours = number_keys(words[ends[reference] : ends[reference + 1]], candidate)
            is_shared = np.zeros(len(distinct), np.bool_)
            for number in ours:
                is_shared[number] = True
            for first in range(1, len(distinct)):
                if is_shared[first]:
                    our_count, our_seconds = _followers(ours, first, reach, len(distinct))
                    their_count, their_seconds = _followers(theirs, first, reach, len(distinct))
                    shared[reference] += min(our_count, their_count) * unigrams
                    for second in range(1, len(distinct)):
                        shared[reference] += min(our_seconds[second], their_seconds[second])
    return shared


@compiled
def _followers(numbers: Int64s, first: int, reach: int, size: int) -> tuple[int, Int64s]:
    """Return how often the word ``first`` occurs, and how often each word follows it within reach."""
    seconds, count, within_reach = np.zeros(size, np.int64), 0, 0
    for place in range(len(numbers)):
        seconds[numbers[place]] += within_reach
        count += numbers[place] == first
        within_reach += numbers[place] == first
        if place >= reach:
            within_reach -= numbers[place - reach] == first
    return count, seconds


def skip_bigram_totals(lengths: Int64s, reach: int, unigrams: bool) -> Int64s:
    """Return how many pairs, and single words if asked, sentences of these lengths have."""
    distances = (lengths - 1).clip(0, reach)
    # Each distance d from 1 on has (length - d) pairs.
    pairs: Int64s = distances * lengths - distances * (distances + 1) // 2
    return pairs + lengths * int(unigrams)
