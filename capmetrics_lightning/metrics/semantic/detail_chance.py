"""The part of DetailScore's precision and recall that the references of other clips would not give as well."""

from typing import NamedTuple

import numpy as np

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.chance import Background, Vectors
from capmetrics_lightning.metrics.semantic.detail_matching import clause_matches

# Recall must pass the other clips' mean by this much, or every second guess would earn something.
_DEVIATIONS = 1
# With this share above chance, recall counts in full. Beyond it, the share says more about the clip than the caption.
_CLEARLY_ABOVE = 0.5
# Below chance the credit fades over this range and does not stop, so that a reward still ranks poor captions.
_FADE = 0.01
_SMALLEST_DIVISOR = 0.05
# Recall above chance is the noisier part, and the one that a long run of guesses can raise.
_WEIGHT_OF_PRECISION = 0.6


class AboveChance(NamedTuple):
    """``shares`` has, for each statement, how much of its match lies above chance."""

    score: float
    recall: float
    shares: Floats


def above_chance(
    statements: Vectors, references: Vectors, recall: float, background: Background, own_key: str
) -> AboveChance:
    """Score a caption above chance.

    Args:
        statements: For each statement its unit vector, what it adds to precision, and the credit for what it covers.
        references: For each of their clauses its unit vector and its weight in recall. The background has the same.
        recall: Before chance is taken out.
        background: The other clips.
        own_key: That of this clip, in case it is among them.
    """
    vectors, earned, credit = statements[:, :-2], statements[:, -2], statements[:, -1:]

    def matched(clauses: Vectors) -> tuple[Vectors, Vectors]:
        matches = clause_matches(vectors @ clauses[:, :-1].T)
        return matches, (matches * credit).max(0) * clauses[:, -1]

    (own, covered), (others, others_covered) = matched(references), matched(background.vectors)
    shares = _share_above(own.max(1), background.chance(others, np.maximum, own_key, 0))
    precision = float(earned @ shares)
    # Statement by statement, a long enough list of guesses would be right somewhere. So recall is judged as a whole.
    share = _share_above(covered.sum(), background.chance(others_covered, np.add, own_key, _DEVIATIONS))
    recall *= min(1.0, float(share) / _CLEARLY_ABOVE)
    divisor = _WEIGHT_OF_PRECISION * recall + (1 - _WEIGHT_OF_PRECISION) * precision
    return AboveChance(min(1.0, precision * recall / divisor) if divisor else 0.0, recall, shares)


def _share_above(match: Vectors, chance: Floats) -> Floats:
    """Return what is left of a match when chance becomes 0 and a whole match stays 1, as a share of the match."""
    rescaled = (match - chance) / np.maximum(1 - chance, _SMALLEST_DIVISOR)
    return np.asarray(np.minimum(_FADE * np.logaddexp(0, rescaled / _FADE) / np.maximum(match, _SMALLEST_DIVISOR), 1))
