"""The length of captions."""

from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.scoring.arrays import Array


class CaptionLengthScorer(Diagnostic):
    registry_name = "length"
    higher_is_better: bool | None = None

    def _values(self, sentences: list[list[str]]) -> Array:
        return self._column(list(map(len, sentences)))
