"""From the statistics in a report back to the function that turns them into scores."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.scoring.names import METRICS
from capmetrics_lightning.scoring.registry import metric_class, metric_names
from capmetrics_lightning.scoring.report import Report, Statistics
from capmetrics_lightning.scoring.scorer import Scorer, reduce_array, reduction_name

NOT_RESAMPLABLE = "it describes the set of captions as a whole, and cannot be rebuilt from single clips"


@dataclass(frozen=True)
class Reducer:
    """Scores any selection of the clips that one metric has measured."""

    statistics: Statistics
    owner: type[Scorer]

    def rows(self, ids: Sequence[str]) -> Floats:
        return np.array([self.statistics.rows[name] for name in ids], dtype=np.float64)

    def reduce(self, totals: Floats, count: int) -> Floats:
        return reduce_array(self.owner, totals, count)


def require_report(report: Report) -> Report:
    """Return the argument if it is a ``Report``."""
    if not isinstance(report, Report):
        raise TypeError(
            f"Expected a Report, not {type(report).__name__}. Get one from evaluate(), metric.report() or "
            "Report.load()."
        )
    return report


def find_reducers(report: Report) -> tuple[dict[str, Reducer], dict[str, str]]:
    """Return a reducer by metric name, and by key the reason why a score has none."""
    reducers, left_out = {}, {}
    for name, statistics in require_report(report).statistics.items():
        if not statistics.resamplable:
            left_out.update(dict.fromkeys(statistics.keys, NOT_RESAMPLABLE))
        elif owners := _owners(statistics):
            reducers[name] = _choose(owners, name, statistics, [report.corpus[key] for key in statistics.keys])
        else:
            reason = (
                f"it is reduced by {statistics.reduction or statistics.metric}, which is not defined in this process. "
                "Import or define the metric's class first, or install it under an entry point"
            )
            left_out.update(dict.fromkeys(statistics.keys, reason))
    return reducers, left_out


def on_clips(report: Report, reducers: dict[str, Reducer], ids: Sequence[str]) -> Report:
    """Return the report with the scores that these reducers give to these clips, in place of its own."""
    corpus, samples, measured = {}, {}, {}
    for name, reducer in reducers.items():
        whole = reducer.statistics
        rows = {clip: whole.rows[clip] for clip in ids if clip in whole.rows}
        if rows:
            scores = reducer.reduce(reducer.rows(list(rows)).sum(0), len(rows))
            for key, score in zip(whole.keys, scores.tolist(), strict=True):
                corpus[key] = score
                samples[key] = {clip: report.samples[key][clip] for clip in rows}
            measured[name] = replace(whole, rows=rows)
    return replace(report, corpus=corpus, samples=samples, statistics=measured)


def _owners(statistics: Statistics) -> list[type[Scorer]]:
    # A file never chooses what is imported: beyond registered metrics, only classes that exist already are looked at.
    registered = []
    with suppress(ValueError):
        if statistics.metric in METRICS or statistics.metric in metric_names():
            registered = [metric_class(statistics.metric, stateless=True)]
    if not statistics.reduction:
        return registered
    return [owner for owner in _family(Scorer) if reduction_name(owner) == statistics.reduction]


def _choose(owners: list[type[Scorer]], name: str, statistics: Statistics, scores: list[float]) -> Reducer:
    failure = None
    # A notebook may hold several versions of one class.
    for owner in owners:
        reducer = Reducer(statistics, owner)
        totals = reducer.rows(list(statistics.rows)).sum(0)
        try:
            again = reducer.reduce(np.stack([totals] * 3), len(statistics.rows))
        except Exception as error:
            failure = error
            continue
        if again.shape == (3, len(scores)) and np.allclose(again, scores, rtol=1e-9, atol=1e-12, equal_nan=True):
            return reducer
    raise ValueError(
        f"{reduction_name(owners[0])}.reduce does not turn the statistics of {name!r} into the report's scores. "
        "It must be a static method from [..., columns] to [..., keys], unchanged since the report was made."
    ) from failure


def _family(parent: type) -> Iterator[type[Scorer]]:
    yield parent
    children: list[type] = parent.__subclasses__()
    for child in reversed(children):
        yield from _family(child)
