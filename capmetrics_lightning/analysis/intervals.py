"""Bootstrap confidence intervals of corpus scores."""

from dataclasses import dataclass

import numpy as np

from capmetrics_lightning.analysis.reduction import find_reducers
from capmetrics_lightning.analysis.resampling import NOT_FINITE, Resampling, clips_with_a_score, few_clips_notes
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.analysis.terms import warn_of
from capmetrics_lightning.scoring.report import Report


@dataclass(frozen=True)
class Interval:
    """A corpus score, its bounds, and the number of clips behind them."""

    score: float
    low: float
    high: float
    clips: int


def confidence_intervals(
    report: Report, *, confidence: float = 0.95, resamples: int = 1000, seed: int = 0
) -> Table[str, Interval]:
    """Return a percentile bootstrap interval for each corpus score, by key.

    Clips are drawn with replacement, and each resample is scored as a corpus, so BLEU and METEOR pool their counts.
    Weights that come from the corpus, such as CIDEr's idf, stay those of the whole report. Scores that cannot be
    resampled are named in the result's ``left_out``. With fewer than 50 clips, the bounds are NaN.

    Example:
        >>> from capmetrics_lightning import evaluate
        >>> report = evaluate(["a dog", "two cats"] * 50, [["a dog"]] * 100, ["rouge_l"])
        >>> interval = confidence_intervals(report)["rouge_l"]
        >>> interval.score, round(interval.low, 1), round(interval.high, 1)
        (0.5, 0.4, 0.6)
    """
    resampling = Resampling(confidence, resamples, seed)
    reducers, left_out = find_reducers(report)
    intervals = {}
    for reducer in reducers.values():
        ids = sorted(reducer.statistics.rows)
        resampled = reducer.reduce(resampling.bootstrap_totals(reducer.rows(ids)), len(ids))
        for key, scores in zip(reducer.statistics.keys, resampled.T, strict=True):
            if np.isfinite(scores).all():
                clips = clips_with_a_score(ids, report.samples[key])
                intervals[key] = Interval(report.corpus[key], *resampling.bounds(scores, clips), clips)
            else:
                left_out[key] = NOT_FINITE
    notes = few_clips_notes({key: interval.clips for key, interval in intervals.items()})
    return Table(intervals, left_out, warn_of(notes))
