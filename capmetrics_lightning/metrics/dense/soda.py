"""SODA_c, which scores the events of a video as a story."""

from typing import Any, Literal, get_args

import numpy as np
from torch import Tensor

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.kernels.temporal import ordered_matching
from capmetrics_lightning.metrics.counting import METEOR
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.dense.pairs import EventPairs, best_f_scores, meteor_statistics
from capmetrics_lightning.metrics.dense.table import EventTable

Annotations = Literal["merged", "best"]

_USUAL_ASCII_SHARE = 0.9


class SODA_c(EventMetric):
    """SODA_c (Fujita et al., 2020), from 0 to 1; keys ``soda_c``, ``soda_c_precision`` and ``soda_c_recall``.

    Predicted and true events are matched one to one and in order of time, so that the sum of their temporal overlap
    times METEOR is highest. That sum over the number of predictions is the precision, and over the number of true
    events the recall. ``soda_c`` is the mean over videos of their harmonic mean, so both redundant and missed events
    cost. A video that the predictions lack is left out, whereas one with an empty list of events scores 0.

    As a reward it always takes the best annotation, and predictions that overlap each other meet only their nearest
    true event. Otherwise a model would gain by repeating its events.

    Args:
        annotations: ``"merged"`` joins a video's annotations into one story. ``"best"`` scores against each in its
            own order, and keeps the highest.
        unit: That of the times in predicted text, as for ``parse_events``. By default they are seconds, and the scores
            are withheld if they look like bins.
        name: Replaces ``soda_c`` in the keys.

    Example:
        >>> from capmetrics_lightning import Event
        >>> truth = [Event(0, 10, "A dog runs."), Event(10, 20, "It sleeps.")]
        >>> scores = SODA_c().evaluate([[Event(0, 6, "a dog runs")]], [truth]).corpus
        >>> {key: round(score, 6) for key, score in scores.items()}
        {'soda_c': 0.4, 'soda_c_precision': 0.6, 'soda_c_recall': 0.3}
    """

    registry_name = "soda_c"
    skips_unpredicted = True
    fate_of_unpredicted = "are left out (an empty list of events would score 0)"

    def __init__(
        self,
        *,
        annotations: Annotations = "merged",
        unit: str | int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if annotations not in get_args(Annotations):
            raise ValueError(f"annotations must be one of {get_args(Annotations)}, not {annotations!r}.")
        super().__init__(name=name, settings={"annotations": annotations}, unit=unit, **kwargs)
        self.annotations = annotations

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_precision", f"{self.name}_recall"

    def _score_videos(self, table: EventTable) -> Tensor:
        merges = self.annotations == "merged" and not self.is_reward
        table = (table.merged() if merges else table).by_start(annotations_too=self.annotations == "merged")
        return best_f_scores(table, self._matched_weights)

    def _matched_weights(self, pairs: EventPairs) -> Floats:
        weights = pairs.overlaps_without_repeats() if self.is_reward else pairs.overlaps.copy()
        near = weights > 0
        # The authors' program gives METEOR the true sentence as its candidate, and published scores rest on that.
        sides = pairs.true[near], pairs.predicted[near]
        statistics = meteor_statistics(self._meteor_data, pairs.sentences, *sides, recurring="candidates")
        weights[near] *= METEOR.reduce(statistics, 1)[:, 0].numpy()
        if self.is_reward:
            # The protocol drops what is not ASCII, where a model could then write anything.
            read = [len(text.encode("ascii", "ignore")) / max(len(text), 1) for text in pairs.table.captions.tolist()]
            weights *= (np.array(read)[pairs.predicted] / _USUAL_ASCII_SHARE).clip(max=1)
        return ordered_matching(weights, pairs.table.predicted_counts, pairs.table.true_counts)
