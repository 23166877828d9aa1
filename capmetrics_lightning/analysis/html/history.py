"""Writing the passes of a run as one HTML file with curves."""

import math
from collections.abc import Sequence
from typing import Any

from capmetrics_lightning.analysis.html.rendering import write_page
from capmetrics_lightning.analysis.passes import Series
from capmetrics_lightning.support.storage import PathLike


def write_history(
    path: PathLike, title: str, runs: Sequence[Series], keys: Sequence[str], headline: str | None, clips: Sequence[str]
) -> None:
    """Write a page that loads nothing from anywhere else, and runs no script."""
    sections = []
    for series in runs:
        own = [key for key in keys if key in series.directions]
        curves = {key: curve for key in own if (curve := _curve(series, key))}
        sections.append({"series": series, "columns": own, "curves": curves, "headline": series.headline(headline)})
    notes = [note for series in runs for note in series.notes]
    write_page(path, "history.html.jinja", title=title, sections=sections, clips=clips, notes=notes, nan=math.nan)


def _curve(series: Series, key: str) -> dict[str, Any] | None:
    """Place the passes by their steps, in percent of the chart's width and height."""
    passes = [one for one in series.passes if math.isfinite(one.corpus.get(key, math.nan))]
    if not passes:
        return None
    scores, best = [one.corpus[key] for one in passes], series.best(key)
    across, up = _spread([one.step for one in passes]), _spread(scores)
    points = [
        {"x": x, "y": 100 - y, "at": one, "is_best": one is best} for x, y, one in zip(across, up, passes, strict=True)
    ]
    return {"points": points, "low": min(scores), "high": max(scores)}


def _spread(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    return [round(6 + 88 * (value - low) / (high - low), 2) if high > low else 50 for value in values]
