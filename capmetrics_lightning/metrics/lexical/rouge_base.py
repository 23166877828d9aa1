"""What ROUGE-N, ROUGE-W and ROUGE-S share: a pairwise score, of which the best reference's counts."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, get_args

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows
from capmetrics_lightning.metrics.lexical.base import CountingScorer
from capmetrics_lightning.support.options import positive_number

Measure = Literal["f", "precision", "recall"]


class PairwiseRouge(CountingScorer):
    """Scores a caption against each reference and keeps the highest, as Lin (2004) does."""

    def __init__(self, *, measure: Measure, beta: float, settings: Mapping[str, Any], **kwargs: Any) -> None:
        if measure not in get_args(Measure):
            raise ValueError(f"measure must be one of {get_args(Measure)}, not {measure!r}.")
        beta = positive_number("beta", beta)
        super().__init__(settings={**settings, "measure": measure, "beta": beta}, **kwargs)
        self.beta = beta

    @abstractmethod
    def _overlaps(self, candidates: Rows, references: Clips) -> Floats | Int64s:
        """Return how much each reference shares with its clip's candidate."""

    def _sizes(self, lengths: Int64s) -> Int64s:
        """Return the overlap that sentences of these lengths have with themselves."""
        return lengths

    def _count(self, candidates: Rows, references: Clips) -> Floats:
        overlaps = self._overlaps(candidates, references)
        precision = overlaps / references.for_each_sentence(self._sizes(candidates.lengths)).clip(1)
        recall = overlaps / self._sizes(references.sentences.lengths).clip(1)
        scores = {"precision": precision, "recall": recall, "f": f_measure(precision, recall, self.beta)}
        return references.highest(scores[self.settings["measure"]])[:, None]
