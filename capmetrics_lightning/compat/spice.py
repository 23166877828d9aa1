"""pycocoevalcap's ``Spice``, approximated without Java."""

import math

import numpy as np

from capmetrics_lightning.compat.scorers import Captions, score_all
from capmetrics_lightning.metrics.semantic.spice import SPICE
from capmetrics_lightning.metrics.semantic.spice_matching import CATEGORIES, Tally
from capmetrics_lightning.support.warning_types import WithheldWarning, warn, warns_once

Breakdown = dict[str, dict[str, float]]

_CATEGORIES_BY_ORIGINAL_NAME = {
    "All": "all",
    "Relation": "relation",
    "Cardinality": "count",
    "Attribute": "attribute",
    "Size": "size",
    "Color": "color",
    "Object": "object",
}


class Spice:
    """SPICE on spaCy's parser. Its numbers are close to the original's and not equal.

    Args:
        approximate: Whether to give those numbers, which a script must then not call SPICE. By default all are NaN.
    """

    def __init__(self, *, approximate: bool = False) -> None:
        self._metric = SPICE(tokenizer="none") if approximate else None

    @warns_once
    def compute_score(self, gts: Captions, res: Captions) -> tuple[np.float64, list[Breakdown]]:
        """Return the mean, and each item's counts and scores by category. As in the original, ids are sorted."""
        if self._metric is None:
            warn(
                WithheldWarning,
                "SPICE is withheld, and is NaN: it needs Stanford's Java parser. Spice(approximate=True) parses with "
                "spaCy instead. Report that as SPICE_spacy, as COCOEvalCap does, and not as SPICE.",
            )
            return np.float64(math.nan), [_without_scores() for _ in gts]
        report = score_all(self._metric, {name: gts[name] for name in sorted(gts)}, res)
        rows = report.statistics[self._metric.name].rows.values()
        return np.float64(report.corpus["spice_spacy"]), list(map(_breakdown, rows))

    def method(self) -> str:
        return "SPICE" if self._metric is None else "SPICE_spacy"


def _without_scores() -> Breakdown:
    parts = ("pr", "re", "f", "fn", "numImages", "fp", "tp")
    return {name: dict.fromkeys(parts, math.nan) for name in _CATEGORIES_BY_ORIGINAL_NAME}


def _breakdown(row: list[float]) -> Breakdown:
    tallies = dict(zip(CATEGORIES, np.reshape(row, (len(CATEGORIES), -1)).tolist(), strict=True))
    return {name: _scores(Tally(*tallies[category])) for name, category in _CATEGORIES_BY_ORIGINAL_NAME.items()}


def _scores(tally: Tally) -> dict[str, float]:
    scores = {
        "pr": tally.matched / max(tally.in_caption, 1),
        "re": tally.matched / max(tally.in_references, 1),
        "f": tally.f_score,
    }
    return {
        **(scores if tally.defined else dict.fromkeys(scores, math.nan)),
        "fn": tally.in_references - tally.matched,
        "numImages": 1.0,
        "fp": tally.in_caption - tally.matched,
        "tp": tally.matched,
    }
