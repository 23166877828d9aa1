"""How many words captions use."""

import numpy as np

from capmetrics_lightning.kernels.rows import Floats, Rows, gather_rows
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.scoring.arrays import numpy_reduction
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.text.tokenizers.word_hashes import hash_words


class VocabularySizeScorer(Diagnostic):
    registry_name = "vocabulary"
    resamplable = False

    @property
    def depends_on_corpus(self) -> bool:
        return True

    def _values(self, sentences: list[list[str]]) -> Rows:
        return Rows.from_bytes([hash_words(dict.fromkeys(words)) for words in sentences])

    def _statistics(self, records: Records) -> Floats:
        _, kinds, counts = np.unique(gather_rows(*records.spans).values, return_inverse=True, return_counts=True)
        owners = np.arange(len(records)).repeat(records.lengths)
        return np.bincount(owners, 1 / counts[kinds], len(records)).astype(np.float64)[:, None]

    @staticmethod
    @numpy_reduction
    def reduce(totals: Floats, count: int) -> Floats:
        # The shares of a whole corpus add up to a whole number, but for rounding.
        return totals if count == 1 else totals.round()
