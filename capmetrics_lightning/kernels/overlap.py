"""Joining precision and recall."""

from typing import TYPE_CHECKING, TypeVar

from capmetrics_lightning.kernels.rows import Floats

if TYPE_CHECKING:
    from torch import Tensor

Shares = TypeVar("Shares", "Tensor", Floats)


def f_measure(precision: Shares, recall: Shares, beta: float) -> Shares:
    """Return the harmonic mean in which recall counts ``beta`` times as much as precision; 0 where both are 0."""
    denominator = recall + beta**2 * precision
    mean: Shares = (1 + beta**2) * precision * recall / (denominator + (denominator == 0))
    return mean
