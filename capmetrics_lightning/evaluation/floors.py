"""The floor of a pass's scores."""

from capmetrics_lightning.analysis.floor import BlindBaselines, constant_report, shuffled_report
from capmetrics_lightning.evaluation.failures import warn_on_failure
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.scoring.inputs import Samples
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.warning_types import ComparisonWarning, warn


class Floors:
    """Searches for each metric's constant caption once, and shuffles the captions of every pass."""

    def __init__(self) -> None:
        self._constant: dict[str, Report] = {}

    def of(self, scoring: ScoringPass, report: Report) -> dict[str, float]:
        """Return the floor of each key. The first rank works it out, and every rank must call it."""
        samples, floor = scoring.samples_of(report), dict[str, float]()
        # Warnings may be errors, and the other ranks wait whatever this one has cached.
        with scoring.ranks.holding_errors():
            floor = self._own_floor(scoring, report, samples)
        scoring.ranks.raise_held_error()
        first: dict[str, float] = scoring.ranks.gather(floor)[0]
        return first

    def _own_floor(self, scoring: ScoringPass, report: Report, samples: Samples) -> dict[str, float]:
        floor, failed = dict[str, float](), []
        scored = [metric for metric in scoring.metrics if metric.name in report.statistics]
        for metric in scored if scoring.ranks.rank == 0 else ():
            with warn_on_failure(f"find the floor of {metric.name}"):
                if (metric.needs_videos and scoring.videos is None) or (metric.takes_events and samples.target is None):
                    raise ValueError("Videos and events of the batches are not kept. Pass videos= or references=.")
                shuffled = shuffled_report(metric, samples, scoring.videos)
                search = repr((scoring.label, shuffled.signature, hash(frozenset(shuffled.captions))))
                if search not in self._constant:
                    self._constant[search] = constant_report(metric, samples, scoring.videos)
                baselines = BlindBaselines({"shuffled": shuffled, "constant": self._constant[search]}, [metric])
                floor |= baselines.floor
                failed += baselines.notes(report.corpus, f"In {scoring.label!r} the model")
        for note in failed:
            warn(ComparisonWarning, note)
        return floor
