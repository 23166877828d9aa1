"""What a logger is shown beside scalars: the signature, best scores, histograms and tables."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_HISTOGRAM_BINS = 32


@dataclass(frozen=True)
class WandbBoard:
    """Weights & Biases. ``run`` returns the run, which a host may start only then; the others add its step."""

    run: Callable[[], Any]
    log: Callable[[dict[str, Any]], None]
    log_table: Callable[..., None]

    def summary(self, key: str, signature: Mapping[str, Any], best: Mapping[str, float]) -> None:
        run = self.run()
        earlier = run.config.get(key) or {}
        # Metrics that are not due in this pass keep their part.
        metrics = {**earlier.get("metrics", {}), **signature["metrics"]}
        run.config.update({key: {**earlier, **signature, "metrics": metrics}}, allow_val_change=True)
        for name, value in best.items():
            run.summary[name] = value

    def histograms(self, scores: Mapping[str, list[float]]) -> None:
        import wandb

        self.log({key: wandb.Histogram(np_histogram=_histogram(values)) for key, values in scores.items()})

    def table(self, key: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Log a new table; W&B does not save rows that are added to one already logged."""
        import wandb

        def cell(value: Any) -> Any:
            return wandb.Video(io.BytesIO(value), format="gif") if isinstance(value, bytes) else value

        columns = list(dict.fromkeys(column for row in reversed(rows) for column in row))
        self.log_table(key, columns=columns, data=[[cell(row.get(column)) for column in columns] for row in rows])


def _histogram(values: list[float]) -> Any:
    # NumPy refuses to divide a range as narrow as that of scores which differ only by rounding.
    lowest = min(values)
    return np.histogram(values, bins=_HISTOGRAM_BINS, range=(lowest, max(*values, lowest + 1e-6 * max(1, abs(lowest)))))
