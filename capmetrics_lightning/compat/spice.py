"""pycocoevalcap's ``Spice``, approximated without Java."""

import math
import warnings

import numpy as np

from capmetrics_lightning.compat.scorers import Captions, score_all
from capmetrics_lightning.metrics.semantic.spice import SPICE
from capmetrics_lightning.metrics.semantic.spice_matching import CATEGORIES, Tally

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
    """SPICE on spaCy's parser. Its numbers are close to the original's and not equal, and each call warns of that."""

    def __init__(self) -> None:
        self._metric = SPICE(tokenizer="none")

    def compute_score(self, gts: Captions, res: Captions) -> tuple[np.float64, list[Breakdown]]:
        """Return the mean, and each item's counts and scores by category. As in the original, ids are sorted."""
        report = score_all(self._metric, {name: gts[name] for name in sorted(gts)}, res)
        warnings.warn(
            "This SPICE is an approximation: it parses with spaCy instead of Stanford's Java parser. Report it as "
            "spice_spacy, and do not compare it with published SPICE scores as if it were the same.",
            stacklevel=2,
        )
        rows = report.statistics[self._metric.name].rows.values()
        return np.float64(report.corpus["spice_spacy"]), list(map(_breakdown, rows))

    def method(self) -> str:
        return "SPICE"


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
