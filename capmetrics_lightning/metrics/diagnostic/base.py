"""What the diagnostics share."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.metrics.lexical.base import TokenizedScorer
from capmetrics_lightning.scoring.arrays import Array
from capmetrics_lightning.scoring.measured import Measured


class Diagnostic(TokenizedScorer):
    """A property of the captions' words. It reads no references."""

    needs_references = False

    @abstractmethod
    def _values(self, sentences: list[list[str]]) -> Array:
        """Return the ``values`` of a ``Measured`` for the words of each caption."""

    def measure(self, batch: Batch) -> Measured:
        sentences = [text.split() for text in self.tokenizer(batch.captions)]
        return Measured(self._values(sentences), empty=[not words for words in sentences])

    def _column(self, values: Sequence[float]) -> Array:
        return self._array(np.array(values, np.float64)[:, None])
