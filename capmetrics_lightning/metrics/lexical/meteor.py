"""METEOR 1.5 as the COCO caption evaluation computes it, without Java."""

from typing import Any

import numpy as np

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.meteor.statistics import (
    ALPHA,
    BETA,
    CONTENT_MATCHES,
    COUNTED_CHUNKS,
    DELTA,
    FUNCTION_MATCHES,
    FUNCTION_WORDS,
    GAMMA,
    MATCHED_WORDS,
    WEIGHTS,
    WORDS,
)
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.lexical.base import TokenizedScorer
from capmetrics_lightning.metrics.lexical.meteor_aligner import find_meteor_files, shared_aligner
from capmetrics_lightning.scoring.arrays import numpy_reduction
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import Readiness
from capmetrics_lightning.support.disk_cache import cache_directory
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.meteor.files import describe
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class METEORScorer(TokenizedScorer):
    registry_name = "meteor"
    english_only = True

    def __init__(
        self,
        *,
        data_dir: PathLike | None = None,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        data = find_meteor_files(data_dir)
        super().__init__(tokenizer=tokenizer, name=name, settings={"data": describe(*data)}, **kwargs)
        self._data = data

    @classmethod
    def readiness(cls) -> Readiness:
        found = super().readiness()
        if found.status == "ready" and not any(cache_directory().glob("meteor-paraphrases-*.safetensors")):
            return Readiness("ready", "The first run builds its caches; so does `capmetrics prepare meteor`.")
        return found

    def measure(self, batch: Batch) -> Measured:
        statistics = shared_aligner(self._data).statistics(batch.captions, batch.references, self.tokenizer)
        empty = (statistics[:, WORDS] == 0).tolist()
        return Measured(self._array(statistics), empty=empty)

    @staticmethod
    @numpy_reduction
    def reduce(totals: Floats, count: int) -> Floats:
        def both_sides(column: int) -> Floats:
            return totals[..., column : column + 2]

        matched = np.zeros_like(both_sides(WORDS))
        for column, worth in ((CONTENT_MATCHES, DELTA), (FUNCTION_MATCHES, 1 - DELTA)):
            for matcher, weight in enumerate(WEIGHTS):
                matched = matched + both_sides(column + 4 * matcher) * weight * worth
        function_words = both_sides(FUNCTION_WORDS)
        lengths = DELTA * (both_sides(WORDS) - function_words) + (1 - DELTA) * function_words
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        mean_matches = both_sides(MATCHED_WORDS).mean(-1)
        penalty = GAMMA * (totals[..., COUNTED_CHUNKS] / mean_matches) ** BETA
        f_mean = 1 / ((1 - ALPHA) / precision + ALPHA / recall)
        return np.where(mean_matches > 0, f_mean * (1 - penalty), 0.0)[..., None]
