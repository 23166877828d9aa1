"""How well the times of predicted events fit the true ones, whatever their captions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.kernels.temporal import ordered_matching
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.dense.pairs import THRESHOLDS, EventPairs, best_f_scores, checked_thresholds
from capmetrics_lightning.metrics.dense.table import EventTable


class SegmentF1(EventMetric):
    """The F1 of the predicted times, from 0 to 1; keys ``segment_f1``, and that with ``_precision`` and ``_recall``.

    Events are matched one to one and in order of time, where their temporal overlap is above each threshold in turn.
    Precision and recall are means over those, against the annotation that suits a video best, and the score is the
    mean over videos of their harmonic mean. Unlike in ``dense_f1``, a repeated hit is a miss.

    Args:
        thresholds: The levels of temporal intersection over union.
        unit: As for ``SODA_c``.
        name: Replaces ``segment_f1`` in the keys.

    Example:
        >>> truth = [(0, 10, "A dog runs."), (10, 20, "It sleeps.")]
        >>> SegmentF1().evaluate(["0 - 8 seconds, A dog. 10 - 20 seconds, A cat."], [truth]).corpus["segment_f1"]
        0.875
    """

    registry_name = "segment_f1"
    fate_of_unpredicted = "score 0"
    english_only = False

    def __init__(
        self,
        *,
        thresholds: Sequence[float] | float = THRESHOLDS,
        unit: str | int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        levels = checked_thresholds(thresholds)
        super().__init__(name=name, settings={"thresholds": " ".join(map(str, levels))}, unit=unit, **kwargs)
        self.thresholds = levels

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_precision", f"{self.name}_recall"

    def _score_videos(self, table: EventTable) -> Tensor:
        return best_f_scores(table.by_start(annotations_too=True), self._mean_hits)

    def _mean_hits(self, pairs: EventPairs) -> Floats:
        counts, overlaps = (pairs.table.predicted_counts, pairs.table.true_counts), pairs.overlaps_without_repeats()
        hits = [ordered_matching(np.where(overlaps > level, 1.0, 0.0), *counts) for level in self.thresholds]
        means: Floats = np.mean(hits, axis=0)
        return means
