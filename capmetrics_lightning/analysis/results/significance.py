"""Whether two systems differ by more than their clips and their seeds explain."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from capmetrics_lightning.analysis.reduction import Reducer
from capmetrics_lightning.analysis.resampling import Resampling
from capmetrics_lightning.kernels.rows import Floats

# Sums taken in another order differ in their last bits, which is no difference.
_TIE = 1e-12


def p_values(first: Sequence[Reducer], second: Sequence[Reducer], resampling: Resampling) -> Floats:
    """Return a two-sided p for each key of one metric, given a reducer for each seed. It is NaN where there is no test.

    The variance of the difference has a part from resampling the clips, on which all runs are paired, and a part from
    resampling each system's seeds, which are not paired. The latter is known without drawing. Percentiles of drawn
    seeds would be far too narrow for the three that papers have, so the difference is held against Student's t.
    """
    runs = [*first, *second]
    ids = sorted(set.intersection(*(set(run.statistics.rows) for run in runs)))
    if len(ids) < 2:
        return np.full(len(runs[0].statistics.keys), np.nan)
    rows = [run.rows(ids) for run in runs]
    totals = np.hsplit(resampling.bootstrap_totals(np.hstack(rows)), len(runs))
    scores = np.stack([run.reduce(own.sum(0), len(ids)) for run, own in zip(runs, rows, strict=True)])
    drawn = np.stack([run.reduce(own, len(ids)) for run, own in zip(runs, totals, strict=True)])
    sides = slice(len(first)), slice(len(first), None)
    with np.errstate(invalid="ignore", divide="ignore"):
        difference = scores[sides[1]].mean(0) - scores[sides[0]].mean(0)
        by_clips = (drawn[sides[1]].mean(0) - drawn[sides[0]].mean(0)).var(0) * len(ids) / (len(ids) - 1)
        seeded = [(scores[side], drawn[side]) for side in sides if len(scores[side]) > 1]
        variance, freedom = _with_seeds(by_clips, seeded)
        found = 2 * stdtr(np.fmin(freedom, len(ids) - 1), -np.abs(difference) / np.sqrt(variance))
        return np.where(np.abs(difference) <= _TIE * np.abs(scores).max(0), 1.0, found)


def _with_seeds(by_clips: Floats, systems: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Return the whole variance and its degrees of freedom, which are NaN if no seeds differ."""
    variance, by_seeds, unsteadiness = by_clips, np.zeros_like(by_clips), np.zeros_like(by_clips)
    for scores, drawn in systems:
        seeds = len(scores)
        own = scores.var(0, ddof=1) / seeds
        # Seeds also differ by their luck with single clips, which resampling the clips has counted already.
        counted = (drawn - scores[:, None]).var(0, ddof=1).mean(0) / seeds
        variance = variance + np.maximum(own - counted, 0)
        by_seeds, unsteadiness = by_seeds + own, unsteadiness + own**2 / (seeds - 1)
    # Welch's degrees of freedom, raised by the share of the clips. Satterthwaite would square that share, which trusts
    # too much in seeds that lie close together by chance.
    return variance, by_seeds * np.maximum(variance, by_seeds) / unsteadiness


def holm(values: Sequence[float]) -> list[float]:
    """Correct p-values so that the chance of any false finding among them is at most their level."""
    order, corrected = np.argsort(values), np.empty(len(values))
    corrected[order] = np.maximum.accumulate(np.asarray(values)[order] * np.arange(len(values), 0, -1))
    return [min(float(value), 1.0) for value in corrected]
