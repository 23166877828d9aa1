"""The n-grams of sentences in host memory, and how many of them a candidate shares with its references."""

import numpy as np

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows

USUAL_ORDER = 4
# Odd, so that multiplying modulo 2**64 loses nothing. Saved frequency tables depend on this value.
ROLL = 0x2F4B_91D7_C35A_E68B


@compiled
def ngram_rows(sentences: Rows, orders: int) -> Rows:
    """Return ``orders`` rows a sentence: the key of each of its unigrams in turn, of each bigram, and so on."""
    words, ends = sentences
    bounds = np.zeros((len(ends) - 1) * orders + 1, np.int64)
    keys, filled = np.empty(len(words) * orders, np.int64), np.uint64(0)
    for sentence in range(len(ends) - 1):
        start, stop, shorter = np.uint64(ends[sentence]), np.uint64(ends[sentence + 1]), filled
        for order in range(orders):
            first = filled
            for place in range(start + np.uint64(order), stop):
                keys[filled] = words[place] + (keys[shorter + filled - first] * ROLL if order else 0)
                filled += np.uint64(1)
            bounds[sentence * orders + order + 1], shorter = filled, first
    return Rows(keys[: bounds[-1]], bounds)


def shared_ngrams(candidates: Rows, references: Clips, orders: int) -> tuple[Int64s, Int64s]:
    """Count the n-grams of each order that a clip's one candidate shares with its references.

    Returns:
        ``[references, orders]``: with each, an n-gram counting at most as often as either sentence has it. And
        ``[candidates, orders]``: with any, counting at most as often as the candidate and one reference have it.
    """
    with_each = np.zeros((references.bounds[-1], orders), np.int64)
    with_any = np.zeros((len(references.bounds) - 1, orders), np.int64)
    for start, stop, part in references.parts():
        rows = slice(references.bounds[start], references.bounds[stop])
        _count_shared(candidates.between(start, stop), part, with_each[rows], with_any[start:stop])
    return with_each, with_any


def pair_bleu_statistics(candidates: Rows, references: Clips, orders: int) -> Floats:
    """Return what BLEU reduces, for each reference as the only one of its clip's candidate."""
    matches, _ = shared_ngrams(candidates, references, orders)
    ngrams = (references.for_each_sentence(candidates.lengths)[:, None] - np.arange(orders)).clip(0)
    return np.hstack([matches, ngrams, references.sentences.lengths[:, None]], dtype=np.float64)


@compiled
def _count_shared(candidates: Rows, references: Clips, with_each: Int64s, with_any: Int64s) -> None:
    orders = with_any.shape[1]
    keys, bounds = ngram_rows(candidates, orders)
    reference_keys, reference_bounds = ngram_rows(references.sentences, orders)
    for clip in range(len(with_any)):
        first, last = references.bounds[clip], references.bounds[clip + 1]
        offset = reference_bounds[first * orders]
        distinct, numbers, found = number_keys(
            keys[bounds[clip * orders] : bounds[(clip + 1) * orders]],
            reference_keys[offset : reference_bounds[last * orders]],
        )
        # For each n-gram: how often the candidate has it, this reference, and any one reference so far.
        counts = np.zeros((len(distinct), 3), np.int64)
        for number in numbers:
            counts[number, 0] += 1
        for reference in range(first, last):
            for order in range(orders):
                row = reference * orders + order
                start, stop = np.uint64(reference_bounds[row] - offset), np.uint64(reference_bounds[row + 1] - offset)
                for place in range(start, stop):
                    number = np.uint64(found[place])
                    if number:
                        counts[number, 1] += 1
                        if counts[number, 1] <= counts[number, 0]:
                            with_each[reference, order] += 1
                            if counts[number, 1] > counts[number, 2]:
                                counts[number, 2] += 1
                                with_any[clip, order] += 1
                for place in range(start, stop):
                    counts[np.uint64(found[place]), 1] = 0
