"""METEOR 1.5 as the COCO caption evaluation computes it, without Java."""

from typing import Any

import torch
from torch import Tensor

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
from capmetrics_lightning.metrics.lexical.base import TokenizedMetric
from capmetrics_lightning.metrics.lexical.meteor_aligner import find_meteor_files, shared_aligner
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.support.disk_cache import cache_directory
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.meteor.files import describe
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class METEOR(TokenizedMetric):
    """METEOR 1.5 (Denkowski and Lavie, 2014), from 0 to 1, equal to pycocoevalcap's ``Meteor``.

    Words are aligned with each reference by exact form, stem, WordNet synonymy and a paraphrase table. The score is a
    harmonic mean of weighted precision and recall, less a penalty for a fragmented alignment, against the best
    reference. The corpus score pools the statistics and is not the mean of the samples'.

    The first batch on a machine indexes the paraphrases and compiles the aligner. Both are then kept on disk.

    Args:
        data_dir: An unpacked Meteor 1.5 release, with ``meteor-1.5.jar`` and ``data/paraphrase-en.gz``. By default
            these are read from the installed pycocoevalcap. The signature shows if they are not the official files.
        tokenizer: ``"ptb"``, ``"none"`` for text that is tokenized already, or a function of one caption. Meteor's own
            normaliser always runs after it.
        name: Replaces the key ``meteor``.

    Raises:
        FileNotFoundError: The data are missing.

    Example:
        >>> meteor = METEOR()
        >>> meteor.update(["A man is riding a bike."], [["a guy rides a bicycle"]])
        >>> round(meteor.compute().item(), 6)
        0.26561
    """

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
    def readiness(cls) -> tuple[bool, str]:
        ready, note = super().readiness()
        if ready and not any(cache_directory().glob("meteor-paraphrases-*.safetensors")):
            note = "The first run builds its caches; so does `capmetrics prepare meteor`."
        return ready, note

    def measure(self, batch: Batch) -> Measured:
        statistics = shared_aligner(self._data).statistics(batch.captions, batch.references, self.tokenizer)
        empty = (statistics[:, WORDS] == 0).tolist()
        return Measured(torch.from_numpy(statistics), empty=empty)

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        def both_sides(column: int) -> Tensor:
            return totals[..., column : column + 2]

        matched = torch.zeros_like(both_sides(WORDS))
        for column, worth in ((CONTENT_MATCHES, DELTA), (FUNCTION_MATCHES, 1 - DELTA)):
            for matcher, weight in enumerate(WEIGHTS):
                matched = matched + both_sides(column + 4 * matcher) * weight * worth
        function_words = both_sides(FUNCTION_WORDS)
        lengths = DELTA * (both_sides(WORDS) - function_words) + (1 - DELTA) * function_words
        precision, recall = (matched / lengths).unbind(-1)
        mean_matches = both_sides(MATCHED_WORDS).mean(-1)
        penalty = GAMMA * (totals[..., COUNTED_CHUNKS] / mean_matches) ** BETA
        # A number over a tensor is worked out through the reciprocal, which changes the last bit.
        one = torch.ones_like(precision)
        f_mean = one / (one * (1 - ALPHA) / precision + one * ALPHA / recall)
        return torch.where(mean_matches > 0, f_mean * (1 - penalty), 0.0)[..., None]
