"""Where the report of a pass goes: logged scalars, files and W&B."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from capmetrics_lightning.analysis.intervals import confidence_intervals
from capmetrics_lightning.evaluation.boards import WandbBoard
from capmetrics_lightning.evaluation.failures import warn_on_failure
from capmetrics_lightning.evaluation.history import History
from capmetrics_lightning.evaluation.pass_files import save_pass
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.evaluation.table_rows import table_row, worst_clips
from capmetrics_lightning.metrics.report import Report
from capmetrics_lightning.support.atomic import PathLike

# The other counts depend on the number of ranks, or belong to a warning.
_LOGGED_COUNTS = ("scored", "empty", "truncated", "skipped", "unpredicted")
_BOUNDS = ("low", "high")


def _bounds(report: Report) -> dict[str, float]:
    bounds = {}
    with warn_on_failure("compute intervals"):
        intervals = confidence_intervals(report)
        bounds = {f"{key}_{bound}": getattr(found, bound) for key, found in intervals.items() for bound in _BOUNDS}
        for key, reason in intervals.left_out.items():
            warnings.warn(f"CaptionEvaluator logs no interval for {key}: {reason}.", stacklevel=2)
    return bounds


@dataclass(frozen=True)
class Run:
    """What a host tells of its run at the end of a pass. Only the first rank writes to ``folder`` and ``boards``."""

    epoch: int
    step: int
    stage: str
    folder: Callable[[], PathLike]
    boards: list[WandbBoard]
    is_first_rank: bool


@dataclass
class Publisher:
    """The options are those of ``CaptionEvaluator``."""

    headline: str
    separator: str
    output_dir: PathLike | None
    save: bool
    table_rows: int
    intervals: bool
    history: History = field(default_factory=History)

    def key(self, *parts: str) -> str:
        return self.separator.join(filter(None, parts))

    def with_bounds(self, keys: list[str]) -> list[str]:
        return keys + [f"{key}_{bound}" for key in keys for bound in _BOUNDS if self.intervals]

    def scalars(self, label: str, report: Report) -> dict[str, float]:
        """Return what the host logs, which is the same on all ranks."""
        counts = {self.key("clips", name): report.counts[name] for name in _LOGGED_COUNTS if name in report.counts}
        scalars = report.corpus | counts | (_bounds(report) if self.intervals else {})
        return {self.key(label, name): float(value) for name, value in scalars.items()}

    def publish(self, run: Run, scoring: ScoringPass, report: Report) -> None:
        """Every rank must call it."""
        directions = {key: way for part in report.statistics.values() for key, way in part.directions().items()}
        for name, value in report.corpus.items() if run.stage != "test" else ():
            key, higher_is_better = self.key(scoring.label, name), directions[name]
            # A `validate` call after training may well be on other data.
            if higher_is_better is not None and (run.stage == "fit" or key not in self.history.best):
                self.history.offer(key, value, run.epoch, higher_is_better=higher_is_better)
        if self.save and run.is_first_rank:
            with warn_on_failure("save the predictions and the report"):
                save_pass(self.output_dir or run.folder(), scoring.label, run.epoch, run.step, report)
        # Tables need all ranks, although users may give only the first a logger.
        with_tables = any(scoring.ranks.gather(bool(self.table_rows and run.boards)))
        tables = self._tables(run, scoring, report, directions) if with_tables else {}
        for board in run.boards if run.is_first_rank else ():
            self._show(board, scoring.label, report, tables)

    def _tables(
        self, run: Run, scoring: ScoringPass, report: Report, directions: dict[str, bool | None]
    ) -> dict[str, list[dict[str, Any]]]:
        ranking = self.headline if self.headline in report.samples else next(iter(report.samples))
        worst = worst_clips(report.samples[ranking], self.table_rows, higher_is_better=directions[ranking] is not False)
        followed = self.history.follow(scoring.label, list(report.captions), self.table_rows)
        rows = {
            name: table_row(report, name, run.epoch, run.step, references)
            for name, references in scoring.references_of(followed + worst).items()
        }
        earlier = self.history.add_rows(scoring.label, [rows[name] for name in followed])[: -len(followed)]
        # Previews stay out of the history, which goes into checkpoints.
        gifs = scoring.previews.gifs(followed + worst, is_first_rank=run.is_first_rank)
        rows |= {name: {"preview": gif, **rows[name]} for name, gif in gifs.items()}
        return {
            "followed_clips": earlier + [rows[name] for name in followed],
            "worst_clips": [rows[name] for name in worst],
        }

    def _show(self, board: WandbBoard, label: str, report: Report, tables: dict[str, list[dict[str, Any]]]) -> None:
        with warn_on_failure("log the signature and the best scores"):
            best = {}
            for key in filter(self.history.best.__contains__, (self.key(label, name) for name in report.corpus)):
                best[self.key("best", key)] = self.history.best[key]["value"]
                best[self.key("best_epoch", key)] = self.history.best[key]["epoch"]
            board.summary(self.key(label, "signature"), report.signature, best)
        with warn_on_failure("log histograms"):
            finite = {name: list(filter(math.isfinite, by_id.values())) for name, by_id in report.samples.items()}
            board.histograms({self.key(label, "histogram", name): found for name, found in finite.items() if found})
        for name, rows in tables.items():
            with warn_on_failure(f"log the table {name}"):
                board.table(self.key(label, name), rows)
