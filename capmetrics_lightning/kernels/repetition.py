"""CIDEr-R's penalty for repeated words and for a difference in length."""

import numpy as np

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows

_REPETITION_POWER = 0.8
_LENGTH_POWER = 0.2


@compiled
def pair_penalties(
    candidates: Rows, lengths: Int64s, size: int, clips: Int64s, references: Clips, reference_lengths: Int64s
) -> Floats:
    """Return a factor from 0 to 1 for each pair, in the layout of ``pair_cosines``.

    Args:
        candidates: The words whose repeats count.
        lengths: The length of each candidate, which is measured in other words.
        size: How many adjacent candidates describe one clip.
        clips: Those clips.
        references: As ``candidates``, for all clips.
        reference_lengths: As ``lengths``.
    """
    words, bounds = references.sentences
    pairs = 0
    for clip in clips:
        pairs += references.bounds[clip + 1] - references.bounds[clip]
    penalties, done = np.empty((pairs, size), np.float64), 0
    for group in range(len(clips)):
        first, last = references.bounds[clips[group]], references.bounds[clips[group] + 1]
        edges = candidates.bounds[group * size : (group + 1) * size + 1]
        distinct, numbers, found = number_keys(
            candidates.values[edges[0] : edges[-1]], words[bounds[first] : bounds[last]]
        )
        own, theirs = np.zeros(len(distinct), np.int64), np.zeros(len(distinct), np.int64)
        for sample in range(size):
            said, kinds, unshared = numbers[edges[sample] - edges[0] : edges[sample + 1] - edges[0]], 0, 0.0
            # A word that the reference lacks costs the logarithm of its count.
            for number in said:
                own[number] += 1
                if own[number] == 1:
                    kinds += 1
                else:
                    unshared += np.log(own[number] / (own[number] - 1))
            for reference in range(first, last):
                cost, row = unshared, found[bounds[reference] - bounds[first] : bounds[reference + 1] - bounds[first]]
                for number in row:
                    theirs[number] += 1
                for number in row:
                    if own[number] and theirs[number] and own[number] + theirs[number] > 2:
                        cost += np.log((1 + abs(own[number] - theirs[number])) / own[number])
                    theirs[number] = 0
                gap = (lengths[group * size + sample] - reference_lengths[reference]) / max(
                    1, reference_lengths[reference]
                )
                exponent = _REPETITION_POWER * cost / max(1, kinds) + _LENGTH_POWER * gap**2
                penalties[done + reference - first, sample] = np.exp(-exponent)
            for number in said:
                own[number] = 0
        done += last - first
    return penalties
