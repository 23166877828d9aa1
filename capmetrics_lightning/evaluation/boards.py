"""What a logger is shown beside scalars: the signature, best scores, histograms and tables."""

import html
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

_HISTOGRAM_BINS = 32


TableRows = Sequence[Mapping[str, Any]]


class Board(Protocol):
    """A logger, at the step of a pass."""

    def summary(self, key: str, signature: Mapping[str, Any], best: Mapping[str, float]) -> None: ...

    def histograms(self, scores: Mapping[str, list[float]]) -> None: ...

    def table(self, key: str, rows: TableRows, earlier: TableRows) -> None:
        """Show this pass's rows, which continue the ``earlier`` ones. A cell of bytes is an animated preview."""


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

    def table(self, key: str, rows: TableRows, earlier: TableRows) -> None:
        """Log a new table; W&B does not save rows that are added to one already logged."""
        import wandb

        def cell(value: Any) -> Any:
            return wandb.Video(io.BytesIO(value), format="gif") if isinstance(value, bytes) else value

        rows = [*earlier, *rows]
        columns = list(dict.fromkeys(column for row in reversed(rows) for column in row))
        self.log_table(key, columns=columns, data=[[cell(row.get(column)) for column in columns] for row in rows])


@dataclass(frozen=True)
class TensorBoard:
    """``writer`` returns a ``SummaryWriter``. Its text tab keeps the tables of earlier steps."""

    writer: Callable[[], Any]
    step: int

    def summary(self, key: str, signature: Mapping[str, Any], best: Mapping[str, float]) -> None:
        self.writer().add_text(key, _markdown([{"signature": json.dumps(signature), **best}]), self.step)

    def histograms(self, scores: Mapping[str, list[float]]) -> None:
        for key, values in scores.items():
            self.writer().add_histogram(key, np.array(values), self.step, bins=_histogram(values)[1])

    def table(self, key: str, rows: TableRows, earlier: TableRows) -> None:
        self.writer().add_text(key, _markdown(rows), self.step)


@dataclass(frozen=True)
class MLflowBoard:
    """``run`` returns an ``MlflowClient`` and the run's id. MLflow has no histograms, so it gets pictures of them."""

    run: Callable[[], tuple[Any, str]]
    step: int

    def summary(self, key: str, signature: Mapping[str, Any], best: Mapping[str, float]) -> None:
        client, run_id = self.run()
        client.log_dict(run_id, dict(signature), f"{key}.json")
        for name, value in best.items():
            client.set_tag(run_id, name, value)

    def histograms(self, scores: Mapping[str, list[float]]) -> None:
        client, run_id = self.run()
        for key, values in scores.items():
            client.log_text(run_id, _picture(key, values), f"{key}/step={self.step}.svg")

    def table(self, key: str, rows: TableRows, earlier: TableRows) -> None:
        """MLflow appends to the table of earlier passes."""
        client, run_id = self.run()
        client.log_table(
            run_id, {name: [row.get(name) for row in rows] for name in _plain_columns(rows)}, f"{key}.json"
        )


def _plain_columns(rows: TableRows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name, cell in row.items() if not isinstance(cell, bytes)))


def _markdown(rows: TableRows) -> str:
    def shown(cell: Any) -> str:
        text = "" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell)
        return re.sub(r"[&<>|\\`*\[\]]|\b_|_\b", lambda found: f"&#{ord(found[0])};", "\n".join(text.splitlines()))

    columns = _plain_columns(rows)
    grid: list[list[Any]] = [columns, ["---"] * len(columns), *([row.get(name) for name in columns] for row in rows)]
    return "\n".join(" | ".join(["", *map(shown, line), ""]).strip().replace("\n", "<br>") for line in grid)


def _picture(title: str, values: list[float]) -> str:
    counts, edges = _histogram(values)
    heights = 100 * counts / counts.max()
    bars = "".join(
        f'<rect x="{10 + 10 * bar}" y="{130 - height:.1f}" width="9" height="{height:.1f}" fill="steelblue"/>'
        for bar, height in enumerate(heights)
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="680" viewBox="0 0 340 150" font-size="10">'
        f'<text x="10" y="15">{html.escape(title)}: {len(values)} clips, at most {counts.max()} a bar</text>{bars}'
        f'<text x="10" y="143">{edges[0]:.4g}</text>'
        f'<text x="330" y="143" text-anchor="end">{edges[-1]:.4g}</text></svg>'
    )


def _histogram(values: list[float]) -> Any:
    # NumPy refuses to divide a range as narrow as that of scores which differ only by rounding.
    lowest = min(values)
    return np.histogram(values, bins=_HISTOGRAM_BINS, range=(lowest, max(*values, lowest + 1e-6 * max(1, abs(lowest)))))
