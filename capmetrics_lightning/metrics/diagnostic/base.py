"""What the diagnostics share."""

from abc import abstractmethod
from collections.abc import Sequence

import torch

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.metrics.lexical.base import TokenizedMetric
from capmetrics_lightning.scoring.measured import Measured


class Diagnostic(TokenizedMetric):
    """A property of the captions' words. It reads no references."""

    needs_references = False
    _scores_on_host = True

    @abstractmethod
    def _values(self, sentences: list[list[str]]) -> torch.Tensor | Ragged:
        """Return the ``values`` of a ``Measured`` for the words of each caption."""

    def measure(self, batch: Batch) -> Measured:
        sentences = [text.split() for text in self.tokenizer(batch.captions)]
        return Measured(self._values(sentences), empty=[not words for words in sentences])

    def _rows(self, rows: list[bytes]) -> Ragged:
        return Ragged.from_bytes(rows, torch.device("cpu"))

    def _column(self, values: Sequence[float]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float64, device="cpu")[:, None]
