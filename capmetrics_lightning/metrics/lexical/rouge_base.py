"""What ROUGE-N, ROUGE-W and ROUGE-S share: a pairwise score, of which the best reference's counts."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, get_args

from torch import Tensor

from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.ragged import max_by
from capmetrics_lightning.kernels.reference_set import ReferenceLayout
from capmetrics_lightning.metrics.lexical.base import Corpus, CountingMetric
from capmetrics_lightning.support.options import positive_number

Measure = Literal["f", "precision", "recall"]


class PairwiseRouge(CountingMetric):
    """Scores a caption against each reference and keeps the highest, as Lin (2004) does."""

    def __init__(self, *, measure: Measure, beta: float, settings: Mapping[str, Any], **kwargs: Any) -> None:
        if measure not in get_args(Measure):
            raise ValueError(f"measure must be one of {get_args(Measure)}, not {measure!r}.")
        beta = positive_number("beta", beta)
        super().__init__(settings={**settings, "measure": measure, "beta": beta}, **kwargs)
        self.measure = measure
        self.beta = beta

    @abstractmethod
    def _overlaps(self, corpus: Corpus) -> tuple[Tensor, ReferenceLayout]:
        """Return how much each reference shares with its clip's candidate, and the references' layout."""

    def _sizes(self, lengths: Tensor) -> Tensor:
        """Return the overlap that sentences of these lengths have with themselves."""
        return lengths

    def _count(self, corpus: Corpus) -> Tensor:
        overlaps, layout = self._overlaps(corpus)
        candidate_sizes = self._sizes(corpus.candidates.lengths).index_select(0, layout.clips)
        precision = overlaps.double() / candidate_sizes.clamp(min=1)
        recall = overlaps.double() / self._sizes(layout.lengths).clamp(min=1)
        scores = {"precision": precision, "recall": recall, "f": f_measure(precision, recall, self.beta)}
        return max_by(layout.clips, scores[self.measure], len(corpus.candidates))[:, None]
