"""A part's influence on training: how far it spreads a clip's samples, since a baseline takes out all else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.rows import Floats

# Samples beyond each clip's first. CIDEr-D's spread is then known to about a tenth.
_ENOUGH = 500
# Equal captions may get rewards that differ by a model's rounding.
_ROUNDING = 1e-6


@dataclass
class Spread:
    """The standard deviation of a part within clips, pooled over the first samples and fixed from then on."""

    squares: float = 0.0
    count: int = 0
    # With one sample a clip, as under the greedy baseline, the spread between clips has to stand in.
    is_within_clips: bool = False

    @property
    def value(self) -> float:
        """It is 1 for as long as the part has not varied, so that its weight is its share."""
        return (self.squares / self.count) ** 0.5 if self.squares else 1.0

    @property
    def is_fixed(self) -> bool:
        return self.count >= _ENOUGH and self.squares > 0

    def add(self, rewards: Floats, ids: Sequence[str]) -> None:
        """Take in ``[B, K]``, with NaN for a sample without a score. Rows of one id are one clip."""
        clips = np.unique(ids, return_inverse=True)[1].repeat(rewards.shape[1])
        has_groups = len(set(ids)) < rewards.size
        if has_groups and not self.is_within_clips:
            self.squares, self.count, self.is_within_clips = 0.0, 0, True
        scored = ~np.isnan(rewards.ravel())
        deviations, groups = _deviations(rewards.ravel()[scored], (clips * self.is_within_clips)[scored])
        self.squares += float(deviations @ deviations)
        self.count += len(deviations) - groups


def shares_of(parts: Mapping[str, Floats]) -> dict[str, float]:
    """Return each part's share of the weighted spreads, from a mix's ``[B, K]`` parts and their ``"total"``.

    The weights are read off the total, so it serves a sum that the user made too. Any other total gives no shares.

    Example:
        >>> a, b = np.array([[0.0, 2.0], [1.0, 1.0]]), np.array([[5.0, 5.0], [4.0, 7.0]])
        >>> {name: round(share, 2) for name, share in shares_of({"total": a + 2 * b, "a": a, "b": b}).items()}
        {'a': 0.25, 'b': 0.75}
    """
    total, names = parts.get("total"), [name for name in parts if name != "total"]
    if total is None or total.ndim != 2 or len(names) < 2 or any(part.shape != total.shape for part in parts.values()):
        return {}
    columns = np.stack([parts[name].ravel() for name in names], 1)
    if not (np.isfinite(columns).all() and np.isfinite(total).all()):
        return {}
    weights = np.linalg.lstsq(columns, total.ravel(), rcond=None)[0]
    clips = np.arange(len(total)).repeat(total.shape[1]) * (total.shape[1] > 1)
    influence = np.abs(weights) * [np.linalg.norm(_deviations(column, clips)[0]) for column in columns.T]
    if not influence.any() or not np.allclose(columns @ weights, total.ravel(), atol=1e-4 * np.abs(total).max()):
        return {}
    return dict(zip(names, (influence / influence.sum()).tolist(), strict=True))


def _deviations(values: Floats, clips: NDArray[np.intp]) -> tuple[Floats, int]:
    """Return how far each value lies from the mean of its clip, and the number of clips."""
    _, clips, sizes = np.unique(clips, return_inverse=True, return_counts=True)
    deviations = values - (np.bincount(clips, values) / sizes)[clips]
    return np.where(np.abs(deviations) > _ROUNDING, deviations, 0), len(sizes)
