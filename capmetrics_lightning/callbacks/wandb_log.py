"""What only Weights & Biases can show: the signature, best scores, histograms and tables."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capmetrics_lightning.metrics.report import Report

_HISTOGRAM_BINS = 32
_MOST_REFERENCES_SHOWN = 5
# Rows go into checkpoints, and a video may have a thousand proposals.
_MOST_EVENTS_SHOWN = 30


def wandb_loggers(trainer: Any) -> list[Any]:
    """Return the Trainer's W&B loggers. The two Lightning namespaces define unrelated classes of this name."""
    return [logger for logger in trainer.loggers if any(cls.__name__ == "WandbLogger" for cls in type(logger).__mro__)]


def worst_clips(scores: Mapping[str, float], how_many: int, *, higher_is_better: bool) -> list[str]:
    """Return the ids of the worst scores, worst first."""
    known = [name for name, score in scores.items() if not math.isnan(score)]
    return sorted(known, key=scores.__getitem__, reverse=not higher_is_better)[:how_many]


def table_row(report: Report, name: str, epoch: int, step: int, references: Sequence[str]) -> dict[str, Any]:
    """Describe one clip in one pass."""
    caption, between = report.captions[name], "\n"
    if report.events is not None:
        caption, between = "\n".join(_first(caption.split("\n"), _MOST_EVENTS_SHOWN)), "\n\n"
    shown = between.join(_first(references, _MOST_REFERENCES_SHOWN))
    row = {"epoch": epoch, "step": step, "id": name, "caption": caption, "references": shown}
    # A table is stored as JSON, which has no NaN.
    scores = {
        key: None if math.isnan(score := by_id.get(name, math.nan)) else score for key, by_id in report.samples.items()
    }
    return row | scores | {f"{metric} details": text for metric, text in report.details.get(name, {}).items()}


def _first(texts: Sequence[str], how_many: int) -> list[str]:
    return [*texts[:how_many], f"(and {len(texts) - how_many} more)"] if len(texts) > how_many else list(texts)


def log_summary(logger: Any, key: str, report: Report, best: Mapping[str, Mapping[str, float]], separator: str) -> None:
    """Put the signature into the run's config under ``key``, and the best scores into its summary."""
    run = logger.experiment
    earlier = run.config.get(key) or {}
    # Metrics that are not due in this pass keep their part.
    metrics = {**earlier.get("metrics", {}), **report.signature["metrics"]}
    run.config.update({key: {**earlier, **report.signature, "metrics": metrics}}, allow_val_change=True)
    for name, record in best.items():
        run.summary[f"best{separator}{name}"] = record["value"]
        run.summary[f"best_epoch{separator}{name}"] = record["epoch"]


def log_histograms(logger: Any, scores: Mapping[str, Mapping[str, float]], step: int) -> None:
    """Log the distribution of each key's scores over the clips."""
    import wandb

    finite = {key: list(filter(math.isfinite, by_id.values())) for key, by_id in scores.items()}
    logger.log_metrics(
        {key: wandb.Histogram(np_histogram=_histogram(values)) for key, values in finite.items() if values}, step
    )


def _histogram(values: list[float]) -> Any:
    # NumPy refuses to divide a range as narrow as that of scores which differ only by rounding.
    lowest = min(values)
    return np.histogram(values, bins=_HISTOGRAM_BINS, range=(lowest, max(*values, lowest + 1e-6 * max(1, abs(lowest)))))


def log_table(logger: Any, key: str, rows: Sequence[Mapping[str, Any]], step: int) -> None:
    """Log a new table; W&B does not save rows that are added to one already logged."""
    import wandb

    def cell(value: Any) -> Any:
        return wandb.Video(io.BytesIO(value), format="gif") if isinstance(value, bytes) else value

    columns = list(dict.fromkeys(column for row in reversed(rows) for column in row))
    data = [[cell(row.get(column)) for column in columns] for row in rows]
    logger.log_table(key, columns=columns, data=data, step=step)
