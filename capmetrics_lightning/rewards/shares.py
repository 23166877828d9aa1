"""A part's influence on training: how far it spreads a clip's samples, since a baseline takes out all else."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from capmetrics_lightning.kernels.rows import Floats

# Samples beyond each clip's first. CIDEr-D's spread is then known to about a tenth.
_ENOUGH = 500
# Equal captions may get rewards that differ by a model's rounding.
_ROUNDING = 1e-6


@dataclass
class Spread:
    """A part's standard deviation within the clips in which it varies, pooled over the first such samples.

    Counting the other clips would give a part that is seldom earned at first a weight that later drowns the rest.
    """

    squares: float = 0.0
    count: int = 0
    # The clips that had one sample in the last call. Under the greedy baseline, the next call brings a second.
    alone: dict[str, float] = field(default_factory=dict)

    @property
    def value(self) -> float:
        """It is 1 for as long as the part has not varied, so that its weight is its share."""
        return (self.squares / self.count) ** 0.5 if self.count else 1.0

    @property
    def is_fixed(self) -> bool:
        return self.count >= _ENOUGH

    def add(self, rewards: list[list[float]], ids: Sequence[str]) -> None:
        """Take in ``[B, K]``, with NaN for a sample without a score. Rows of one id are one clip."""
        clips: dict[str, list[float]] = {}
        for name, row in zip(ids, rewards, strict=True):
            clips.setdefault(name, []).extend(filter(math.isfinite, row))
        alone = {name: values[0] for name, values in clips.items() if len(values) == 1}
        for name in alone.keys() & self.alone.keys():
            clips[name].append(self.alone[name])
        self.alone = alone
        for values in clips.values():
            if values and max(values) - min(values) > _ROUNDING:
                self.squares += float(np.var(values)) * len(values)
                self.count += len(values) - 1


def shares_of(parts: Mapping[str, Floats]) -> dict[str, float]:
    """Return each part's share of the weighted spreads, from a mix's ``[B, K]`` parts and their ``"total"``.

    The weights are read off the total, so it serves a sum that the user made too. Any other total gives no shares,
    nor do too few samples to tell the weights.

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
    used = columns.any(0)
    weights, _, rank, _ = np.linalg.lstsq(columns, total.ravel(), rcond=None)
    if rank < used.sum() or not np.allclose(columns @ weights, total.ravel(), atol=1e-4 * np.abs(total).max()):
        return {}
    # With one sample a clip, the spread between the clips stands in.
    by_clip = columns.reshape(len(total) if total.shape[1] > 1 else 1, -1, len(names))
    spreads = np.sqrt(by_clip.var(1).mean(0))
    influence = np.abs(weights) * spreads * (spreads > _ROUNDING)
    return dict(zip(names, (influence / influence.sum()).tolist(), strict=True)) if influence.any() else {}
