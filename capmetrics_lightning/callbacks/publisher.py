"""Where the report of a pass goes: logged scalars, files and W&B."""

import warnings
from dataclasses import dataclass, field
from typing import Any

from capmetrics_lightning.analysis.intervals import confidence_intervals
from capmetrics_lightning.callbacks import wandb_log
from capmetrics_lightning.callbacks.failures import warn_on_failure
from capmetrics_lightning.callbacks.history import History
from capmetrics_lightning.callbacks.pass_files import default_folder, save_pass
from capmetrics_lightning.callbacks.scoring_pass import ScoringPass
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

    def shows_tables(self, trainer: Any) -> bool:
        return bool(self.table_rows and wandb_log.wandb_loggers(trainer))

    def publish(self, trainer: Any, module: Any, scoring: ScoringPass, report: Report, *, with_tables: bool) -> None:
        """Every rank must call it."""
        counts = {name: float(report.counts[name]) for name in _LOGGED_COUNTS if name in report.counts}
        scalars = report.corpus | {self.key("clips", name): count for name, count in counts.items()}
        if self.intervals:
            scalars |= _bounds(report)
        for name, value in scalars.items():
            # All ranks hold the same value. Its maximum is exact, whereas its mean over three ranks would round.
            module.log(
                self.key(scoring.label, name),
                value,
                prog_bar=name == self.headline,
                sync_dist=True,
                reduce_fx="max",
                add_dataloader_idx=False,
            )
        directions = {key: way for part in report.statistics.values() for key, way in part.directions().items()}
        if not trainer.testing:
            self._offer_best(trainer, scoring.label, report, directions)
        if self.save and trainer.is_global_zero:
            with warn_on_failure("save the predictions and the report"):
                folder = default_folder(trainer) if self.output_dir is None else self.output_dir
                save_pass(folder, scoring.label, trainer.current_epoch, trainer.global_step, report)
        tables = self._tables(trainer, scoring, report, directions) if with_tables else {}
        for logger in wandb_log.wandb_loggers(trainer) if trainer.is_global_zero else ():
            self._log_to_wandb(logger, scoring.label, report, tables, trainer.global_step)

    def _offer_best(self, trainer: Any, label: str, report: Report, directions: dict[str, bool | None]) -> None:
        for name, value in report.corpus.items():
            key, higher_is_better = self.key(label, name), directions[name]
            # A `validate` call after training may well be on other data.
            if higher_is_better is not None and (trainer.state.fn == "fit" or key not in self.history.best):
                self.history.offer(key, value, trainer.current_epoch, higher_is_better=higher_is_better)

    def _tables(
        self, trainer: Any, scoring: ScoringPass, report: Report, directions: dict[str, bool | None]
    ) -> dict[str, list[dict[str, Any]]]:
        ranking = self.headline if self.headline in report.samples else next(iter(report.samples))
        worst = wandb_log.worst_clips(
            report.samples[ranking], self.table_rows, higher_is_better=directions[ranking] is not False
        )
        followed = self.history.follow(scoring.label, list(report.captions), self.table_rows)
        rows = {
            name: wandb_log.table_row(report, name, trainer.current_epoch, trainer.global_step, references)
            for name, references in scoring.references_of(followed + worst).items()
        }
        earlier = self.history.add_rows(scoring.label, [rows[name] for name in followed])[: -len(followed)]
        # Previews stay out of the history, which goes into checkpoints.
        gifs = scoring.previews.gifs(followed + worst, is_first_rank=trainer.is_global_zero)
        rows |= {name: {"preview": gif, **rows[name]} for name, gif in gifs.items()}
        return {
            "followed_clips": earlier + [rows[name] for name in followed],
            "worst_clips": [rows[name] for name in worst],
        }

    def _log_to_wandb(
        self, logger: Any, label: str, report: Report, tables: dict[str, list[dict[str, Any]]], step: int
    ) -> None:
        with warn_on_failure("log the signature and the best scores to W&B"):
            keys = (self.key(label, name) for name in report.corpus)
            best = {key: self.history.best[key] for key in keys if key in self.history.best}
            wandb_log.log_summary(logger, self.key(label, "signature"), report, best, self.separator)
        with warn_on_failure("log histograms to W&B"):
            scores = {self.key(label, "histogram", name): by_id for name, by_id in report.samples.items()}
            wandb_log.log_histograms(logger, scores, step)
        for name, rows in tables.items():
            with warn_on_failure(f"log the table {name} to W&B"):
                wandb_log.log_table(logger, self.key(label, name), rows, step)
