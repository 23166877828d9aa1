"""Where the report of a pass goes: logged scalars, files and loggers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from capmetrics_lightning.analysis.intervals import confidence_intervals
from capmetrics_lightning.analysis.slices import Groups
from capmetrics_lightning.evaluation.boards import Board, TableRows
from capmetrics_lightning.evaluation.breakdown import Slices, error_rates
from capmetrics_lightning.evaluation.failures import warn_on_failure
from capmetrics_lightning.evaluation.floors import Floors
from capmetrics_lightning.evaluation.history import History
from capmetrics_lightning.evaluation.pass_files import remove_pass, save_pass
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.evaluation.table_rows import table_row, worst_clips
from capmetrics_lightning.scoring.report import Report, default_headline, lower_bleu_keys, main_keys, score_directions
from capmetrics_lightning.support.options import true_or_false, whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import WithheldWarning, warn

# The other counts depend on the number of ranks, or belong to a warning.
_LOGGED_COUNTS = ("scored", "empty", "truncated", "skipped", "cleaned", "unpredicted", "unparsed")
Keep = Literal["all", "best_and_last"]
_BOUNDS = ("low", "high")


def _bounds(report: Report) -> dict[str, float]:
    bounds = {}
    with warn_on_failure("compute intervals"):
        intervals = confidence_intervals(report)
        bounds = {f"{key}_{bound}": getattr(found, bound) for key, found in intervals.items() for bound in _BOUNDS}
        for key, reason in intervals.left_out.items():
            warn(
                WithheldWarning,
                f"The callback logs no interval for {key}: {reason}.",
            )
    return {key: bound for key, bound in bounds.items() if not math.isnan(bound)}


@dataclass(frozen=True)
class Run:
    """What a host tells of its run at the end of a pass.

    Attributes:
        epoch: With ``step``, when the scored weights were made; None for a checkpoint that does not say.
        stage: ``"fit"``, ``"validate"`` or ``"test"``.
        folder: Returns the default folder for files. None in a dry run, which writes none anywhere.
        boards: The loggers that show more than scalars. Like the folder, they are used on the first rank only.
        checkpoint: The file that the weights came from, outside training.
    """

    epoch: float | None
    step: int | None
    stage: str
    folder: Callable[[], PathLike] | None
    boards: list[Board]
    is_first_rank: bool
    checkpoint: str | None = None


class Publisher:
    """The options are those of ``CaptionEvaluator``; ``keys`` are those of its metrics."""

    def __init__(
        self,
        keys: list[str],
        *,
        headline: str | None,
        intervals: bool,
        floor: bool,
        slices: Groups | None,
        output_dir: PathLike | None,
        save: bool,
        keep: Keep,
        table_rows: int,
        separator: str = "/",
    ) -> None:
        self.headline = headline
        if headline and headline not in keys:
            raise ValueError(f"headline={headline!r} is none of the keys that the metrics give: {keys}.")
        if keep not in get_args(Keep):
            raise ValueError(f"keep must be 'all' or 'best_and_last', not {keep!r}.")
        self.separator = separator
        self.table_rows = whole_number("table_rows", table_rows, 0)
        self.history = History()
        self._intervals = intervals
        self._floors = Floors() if true_or_false("floor", floor) else None
        self._slices = None if slices is None else Slices(slices)
        self._output_dir = output_dir
        self._save = save
        self._keep = keep

    def key(self, *parts: str) -> str:
        return self.separator.join(filter(None, parts))

    def headline_of(self, scoring: ScoringPass) -> str:
        return self.headline or scoring.plan.default_headline(scoring.keys)

    def scalars(self, scoring: ScoringPass, report: Report) -> tuple[dict[str, float], list[str]]:
        """Return what the host logs, and the counts that it need not, since they have always been 0.

        Both are the same on all ranks. Every rank must call it.
        """
        overall = {name: report.counts[name] for name in _LOGGED_COUNTS if name in report.counts}
        counts = {self.key("clips", name): count for name, count in overall.items()}
        for metric, own in (report.differing_counts or {}).items():
            shown = [name for name in overall if name in ("scored", "skipped") or own.get(name, 0) != overall[name]]
            counts |= {self.key("clips", metric, name): own.get(name, 0) for name in shown}
        rates = {self.key("errors", *name): rate for name, rate in error_rates(report).items()}
        scalars = report.corpus | (_bounds(report) if self._intervals else {})
        if self._slices:
            by_slice = self._slices.scores(scoring, report, self._sliced_keys(scoring, report))
            scalars |= {self.key("slices", *name): score for name, score in by_slice.items()}
        if self._floors:
            scalars |= {self.key("floor", key): value for key, value in self._floors.of(scoring, report).items()}
        logged = {self.key(scoring.label, name): float(value) for name, value in (scalars | counts | rates).items()}
        counted = [self.key(scoring.label, name) for name in counts | rates]
        nonzero = self.history.nonzero_counts = sorted({*self.history.nonzero_counts, *filter(logged.get, counted)})
        always_zero = [key for key in counted if key not in nonzero and not key.endswith("scored")]
        return {key: value for key, value in logged.items() if key not in always_zero}, always_zero

    def _minor_keys(self, scoring: ScoringPass, report: Report) -> set[str]:
        return lower_bleu_keys(report) - {self.headline_of(scoring)}

    def _sliced_keys(self, scoring: ScoringPass, report: Report) -> set[str]:
        keys = {key for metric in scoring.metrics for key in main_keys(metric.name, metric.result_keys)}
        return (keys | {self.headline_of(scoring)}) - self._minor_keys(scoring, report)

    def withheld(self, scoring: ScoringPass, report: Report) -> list[str]:
        """Return the keys that the pass was to log and has no score for, as when a judge is down."""
        names = [name for metric in scoring.metrics for name in metric.result_keys if name not in report.corpus]
        for metric in (metric for metric in scoring.metrics if metric.name not in report.finding_kinds):
            sought = metric.finding_kinds.items()
            names += [self.key("errors", metric.name, verdict, kind) for verdict, kinds in sought for kind in kinds]
        names += [self.key("slices", *name) for name in self._slices.lacking] if self._slices else []
        return [self.key(scoring.label, name) for name in names]

    def never_ranked(self, label: str, report: Report) -> dict[str, float]:
        """Return the scores of the keys that cannot rank this pass, and have ranked none before it.

        Once a key has ranked a pass, its fall to about 0 is a model that diverges, and must count against that model.
        """
        scores = {self.key(label, name): report.corpus[name] for name in report.cannot_rank}
        return {key: score for key, score in scores.items() if key not in self.history.best}

    def publish(self, run: Run, scoring: ScoringPass) -> Report:
        """End a pass, and return its report. Every rank must call it."""
        report, label = (
            replace(scoring.report(), epoch=run.epoch, step=run.step, checkpoint=run.checkpoint),
            scoring.label,
        )
        directions, headline = score_directions(report), self.headline_of(scoring)
        improved = {}
        for name, value in report.corpus.items() if run.stage != "test" else ():
            key, higher_is_better = self.key(label, name), directions[name]
            if name in report.cannot_rank or run.epoch is None:
                continue
            # A `validate` call after training may well be on other data.
            if higher_is_better is not None and (run.stage == "fit" or key not in self.history.best):
                improved[name] = self.history.offer(key, value, run.epoch, higher_is_better=higher_is_better)
        if self._save and run.is_first_rank and run.folder is not None:
            with warn_on_failure("save the predictions and the report"):
                stem = save_pass(run.folder() if self._output_dir is None else self._output_dir, label, report)
                # Without a score that ranks it, any pass may be the best.
                is_missing = headline not in scoring.keys or self.key(label, headline) in self.withheld(scoring, report)
                is_ranked = not (is_missing or headline in report.cannot_rank)
                if self._keep == "best_and_last" and run.stage == "fit" and is_ranked:
                    for old in self.history.keep_files(label, stem, is_best=improved.get(headline, False)):
                        remove_pass(old, beside=stem)
        # Tables need all ranks, although users may give only the first a logger.
        with_tables = any(scoring.ranks.gather(bool(self.table_rows and run.boards and report.samples)))
        tables = self._tables(run, scoring, report, directions) if with_tables else {}
        for board in run.boards if run.is_first_rank else ():
            self._show(board, scoring, report, tables)
        return report

    def _tables(
        self, run: Run, scoring: ScoringPass, report: Report, directions: dict[str, bool | None]
    ) -> dict[str, tuple[TableRows, TableRows]]:
        """Return each table's new rows and its earlier ones."""
        ranking_keys = [key for key in report.samples if key not in report.cannot_rank] or list(report.samples)
        ranking = (
            headline if (headline := self.headline_of(scoring)) in ranking_keys else default_headline(ranking_keys)
        )
        worst = worst_clips(report.samples[ranking], self.table_rows, higher_is_better=directions[ranking] is not False)
        followed = self.history.follow(scoring.label, list(report.captions), self.table_rows)
        rows = {name: table_row(report, name, found) for name, found in scoring.references_of(followed + worst).items()}
        earlier = self.history.add_rows(scoring.label, [rows[name] for name in followed])[: -len(followed)]
        # Previews stay out of the history, which goes into checkpoints.
        gifs = scoring.previews.gifs(followed + worst, is_first_rank=run.is_first_rank)
        rows |= {name: {"preview": gif, **rows[name]} for name, gif in gifs.items()}
        return {
            "followed_clips": ([rows[name] for name in followed], earlier),
            "worst_clips": ([rows[name] for name in worst], []),
        }

    def _show(
        self, board: Board, scoring: ScoringPass, report: Report, tables: dict[str, tuple[TableRows, TableRows]]
    ) -> None:
        label, minor = scoring.label, self._minor_keys(scoring, report)
        names = [name for name in report.corpus if name not in minor]
        with warn_on_failure("log the signature and the best scores"):
            best = {}
            for key in filter(self.history.best.__contains__, (self.key(label, name) for name in names)):
                best[self.key("best", key)] = self.history.best[key]["value"]
                best[self.key("best_epoch", key)] = self.history.best[key]["epoch"]
            board.summary(self.key(label, "signature"), report.signature, best)
        with warn_on_failure("log histograms"):
            finite = {name: list(filter(math.isfinite, report.samples[name].values())) for name in names}
            board.histograms(
                {self.key(label, "histogram", name): found for name, found in finite.items() if any(found)}
            )
        for name, (rows, earlier) in tables.items():
            with warn_on_failure(f"log the table {name}"):
                board.table(self.key(label, name), rows, earlier)
