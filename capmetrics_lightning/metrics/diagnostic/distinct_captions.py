"""How many captions are different."""

import numpy as np

from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.text.tokenizers.word_hashes import hash_whole


class DistinctCaptionsScorer(Diagnostic):
    registry_name = "distinct_captions"
    resamplable = False

    @property
    def depends_on_corpus(self) -> bool:
        return True

    def _values(self, sentences: list[list[str]]) -> Rows:
        return Rows.from_bytes([hash_whole(words) for words in sentences])

    def _statistics(self, records: Records) -> Floats:
        _, kinds, counts = np.unique(records.spans.values[records.starts], return_inverse=True, return_counts=True)
        return 1 / counts[kinds, None]
