"""The clips that loggers show."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.escaping import encodable

_MOST_REFERENCES_SHOWN = 5
# Rows go into checkpoints, and a video may have a thousand proposals.
_MOST_EVENTS_SHOWN = 30
_MOST_CHARACTERS_SHOWN = 10_000


def worst_clips(scores: Mapping[str, float], how_many: int, *, higher_is_better: bool) -> list[str]:
    """Return the ids of the worst scores, worst first."""
    known = [name for name, score in scores.items() if not math.isnan(score)]
    return sorted(known, key=scores.__getitem__, reverse=not higher_is_better)[:how_many]


def table_row(report: Report, name: str, references: Sequence[str]) -> dict[str, Any]:
    """Describe one clip in one pass."""
    caption, between = report.captions[name], "\n"
    if report.events is not None:
        caption, between = "\n".join(_first(caption.split("\n"), _MOST_EVENTS_SHOWN)), "\n\n"
    shown = between.join(_first(references, _MOST_REFERENCES_SHOWN))
    row = {"epoch": report.epoch, "step": report.step, "id": name, "caption": _shortened(caption), "references": shown}
    # A table is stored as JSON, which has no NaN.
    scores = {
        key: None if math.isnan(score := by_id.get(name, math.nan)) else score for key, by_id in report.samples.items()
    }
    details = {f"{metric} details": text for metric, text in report.details.get(name, {}).items()}
    cells = row | scores | details
    return {column: encodable(cell) if isinstance(cell, str) else cell for column, cell in cells.items()}


def _shortened(text: str) -> str:
    rest = len(text) - _MOST_CHARACTERS_SHOWN
    return f"{text[:_MOST_CHARACTERS_SHOWN]} (and {rest:,} more characters)" if rest > 0 else text


def _first(texts: Sequence[str], how_many: int) -> list[str]:
    return [*texts[:how_many], f"(and {len(texts) - how_many} more)"] if len(texts) > how_many else list(texts)
