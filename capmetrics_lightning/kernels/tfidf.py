"""Cosine similarity of tf-idf weighted n-grams on the CPU: the arithmetic of CIDEr.

Nothing is indexed. The n-grams of a clip's candidates go into one small table, and those of its references stream past
it. ``padded_tfidf`` does the same with tensors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.frequency_table import FrequencyTable, squared_idf
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows

# Bounds the table of counts, which has a column for each of so many candidates.
_CANDIDATES_AT_ONCE = 16


class WeightedClips(NamedTuple):
    """References that are ready to be scored against.

    Attributes:
        ngrams: ``USUAL_ORDER`` rows a reference, as ``ngram_rows`` gives them. The order within a row is free.
        bounds: Clip ``i`` owns the references from ``bounds[i]`` to ``bounds[i + 1]``.
        inverse_norms: One over the norm of each row's weights, or 0 for a norm of 0.
    """

    ngrams: Rows
    bounds: Int64s
    inverse_norms: Floats

    @classmethod
    def of(cls, sentences: Rows, bounds: Int64s, table: FrequencyTable) -> "WeightedClips":
        ngrams = ngram_rows(sentences, USUAL_ORDER)
        return cls(ngrams, bounds, weigh(ngrams, bounds, table)[0])


@compiled
def weigh(ngrams: Rows, clips: Int64s, table: FrequencyTable) -> tuple[Floats, NDArray[np.int32], Floats]:
    """Return each row's inverse norm, and for each n-gram how often its row has it and its squared idf.

    Args:
        ngrams: ``USUAL_ORDER`` rows a sentence.
        clips: The bounds of groups of sentences. An n-gram is looked up once for its group.
        table: Where the idf comes from.
    """
    keys, bounds = ngrams
    inverse_norms = np.zeros(len(bounds) - 1, np.float64)
    counts, squares = np.empty(len(keys), np.int32), np.empty(len(keys), np.float64)
    for clip in range(len(clips) - 1):
        first, last = clips[clip] * USUAL_ORDER, clips[clip + 1] * USUAL_ORDER
        offset = np.uint64(bounds[first])
        distinct, numbers, _ = number_keys(keys[bounds[first] : bounds[last]], keys[:0])
        weights, seen = squared_idf(table, distinct), np.zeros(len(distinct), np.int32)
        for row in range(first, last):
            start, stop, total = np.uint64(bounds[row]), np.uint64(bounds[row + 1]), 0.0
            for place in range(start, stop):
                seen[np.uint64(numbers[place - offset])] += 1
            for place in range(start, stop):
                number = np.uint64(numbers[place - offset])
                counts[place], squares[place] = seen[number], weights[number]
                total += seen[number] * weights[number]
            for place in range(start, stop):
                seen[np.uint64(numbers[place - offset])] = 0
            if total > 0:
                inverse_norms[row] = 1 / np.sqrt(total)
    return inverse_norms, counts, squares


@compiled
def pair_cosines(
    candidates: Rows, size: int, clips: Int64s, references: WeightedClips, table: FrequencyTable, sigma: float
) -> tuple[Floats, Floats]:
    """Return the cosines of candidates with the references of their clips, averaged over the orders.

    Args:
        candidates: ``USUAL_ORDER`` rows of n-grams a candidate.
        size: How many adjacent candidates describe one clip.
        clips: Those clips.
        references: Weighted by ``table``.
        table: Where the idf comes from.
        sigma: The width of CIDEr-D's Gaussian penalty on the difference in length. With it, an n-gram of a candidate
            counts at most as often as the reference has it. 0 gives the plain cosine.

    Returns:
        ``[references of these clips, size]``, and its mean over each clip's references.
    """
    keys, bounds = candidates
    reference_keys, reference_bounds = references.ngrams
    inverse_norms, _, squares = weigh(candidates, np.arange(len(clips) + 1) * size, table)
    pairs = 0
    for clip in clips:
        pairs += references.bounds[clip + 1] - references.bounds[clip]
    cosines, means, done = np.zeros((pairs, size), np.float64), np.zeros((len(clips), size), np.float64), 0
    dots = np.empty(_CANDIDATES_AT_ONCE, np.float64)
    for group in range(len(clips)):
        first, last = references.bounds[clips[group]], references.bounds[clips[group] + 1]
        offset = reference_bounds[first * USUAL_ORDER]
        for column in range(0, size, _CANDIDATES_AT_ONCE):
            width, top = min(_CANDIDATES_AT_ONCE, size - column), (group * size + column) * USUAL_ORDER
            distinct, numbers, found = number_keys(
                keys[bounds[top] : bounds[top + width * USUAL_ORDER]],
                reference_keys[offset : reference_bounds[last * USUAL_ORDER]],
            )
            counts, weights = np.zeros((len(distinct), width), np.int32), np.empty(len(distinct), np.float64)
            for sample in range(width):
                for place in range(bounds[top + sample * USUAL_ORDER], bounds[top + (sample + 1) * USUAL_ORDER]):
                    counts[numbers[place - bounds[top]], sample] += 1
                    weights[numbers[place - bounds[top]]] = squares[place]
            seen, hits = np.zeros(len(distinct), np.int32), np.empty(len(found) + 1, np.uint64)
            for reference in range(first, last):
                pair = done + reference - first
                for order in range(USUAL_ORDER):
                    row, hit_count = reference * USUAL_ORDER + order, np.uint64(0)
                    start, stop = reference_bounds[row] - offset, reference_bounds[row + 1] - offset
                    for place in range(np.uint64(start), np.uint64(stop)):
                        hits[hit_count] = found[place]
                        hit_count += np.uint64(found[place] != 0)
                    # Sentences that share no n-gram share no longer one either.
                    if not hit_count:
                        break
                    for hit in range(hit_count):
                        seen[hits[hit]] += 1
                    for sample in range(width):
                        dots[sample] = 0.0
                    # An n-gram comes by once for each time that the reference has it, which supplies that factor.
                    for hit in range(hit_count):
                        number = hits[hit]
                        most = seen[number] if sigma else len(numbers)
                        for sample in range(width):
                            dots[sample] += min(counts[number, sample], most) * weights[number]
                    for hit in range(hit_count):
                        seen[hits[hit]] = 0
                    for sample in range(width):
                        scale = inverse_norms[top + sample * USUAL_ORDER + order] * references.inverse_norms[row]
                        cosines[pair, column + sample] += dots[sample] * scale
                length = reference_bounds[reference * USUAL_ORDER + 1] - reference_bounds[reference * USUAL_ORDER]
                for sample in range(width):
                    # The reference scorer measures length in bigrams, which differs from words for an empty
                    # sentence. An empty sentence shares no n-gram, so words will do.
                    gap = bounds[top + sample * USUAL_ORDER + 1] - bounds[top + sample * USUAL_ORDER] - length
                    cosines[pair, column + sample] *= (np.exp(gap**2 / (-2 * sigma**2)) if sigma else 1.0) / USUAL_ORDER
                    means[group, column + sample] += cosines[pair, column + sample]
        for sample in range(size):
            means[group, sample] /= last - first
        done += last - first
    return cosines, means
