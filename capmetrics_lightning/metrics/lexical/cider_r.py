"""CIDEr-R: CIDEr-D with penalties that suit long captions."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.repetition import pair_penalties
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows, bounds_of, gather_rows
from capmetrics_lightning.metrics.lexical.cider import CIDErBase
from capmetrics_lightning.metrics.lexical.frequencies import FrequenciesChoice
from capmetrics_lightning.scoring.records import Spans
from capmetrics_lightning.text.tokenizers.choice import Tokenizer, TokenizerChoice
from capmetrics_lightning.text.tokenizers.word_hashes import hash_words

# A Gaussian of this width is 1 everywhere, which leaves CIDEr-D's clipping.
NO_GAUSSIAN = math.inf
_RUN = re.compile(r"\w+")


class CIDErRScorer(CIDErBase):
    registry_name = "cider_r"

    def __init__(
        self,
        *,
        frequencies: FrequenciesChoice = "corpus",
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(sigma=None, frequencies=frequencies, tokenizer=tokenizer, name=name, **kwargs)

    def _rows(self, batch: Batch, tokenizer: Tokenizer, captions: list[bytes]) -> list[bytes]:
        """The penalties need no other clip. Each reference's follows CIDEr-D's values, and then their number."""
        own, theirs = tokenizer(batch.captions), tokenizer([text for clip in batch.references for text in clip])
        bounds = bounds_of(list(map(len, batch.references)))
        clips, references = np.arange(len(own)), Clips(word_runs(theirs), bounds)
        penalties = pair_penalties(word_runs(own), _lengths(own), 1, clips, references, _lengths(theirs))
        return [
            row + penalties[first:last].tobytes() + (last - first).tobytes()
            for row, (first, last) in zip(super()._rows(batch, tokenizer, captions), pairwise(bounds), strict=True)
        ]

    def _means(self, values: Spans, start: int, stop: int) -> Floats:
        numbers, ends = values.values, values.stops - 1
        counts = numbers[ends]
        penalties = gather_rows(numbers, (ends - counts)[start:stop], ends[start:stop]).values.view(np.float64)
        cosines = [pairs for pairs, _ in self._cosines(values, start, stop, NO_GAUSSIAN)]
        return mean_by_clip(np.concatenate([np.zeros((0, 1)), *cosines]) * penalties[:, None], counts[start:stop])

    def _hashes(self, values: Spans) -> Spans:
        return values._replace(stops=values.stops - values.values[values.stops - 1] - 1)


def word_runs(tokenized: Sequence[str]) -> Rows:
    """Return the words in which the authors count repeats: runs of letters and digits, so two for ``t-shirt``."""
    return Rows.from_bytes([hash_words(_RUN.findall(text)) for text in tokenized])


def mean_by_clip(pairs: Floats, counts: Int64s) -> Floats:
    """Average the rows of each clip, which has so many of them."""
    return np.add.reduceat(pairs, bounds_of(counts)[:-1]) / counts[:, None]


def _lengths(tokenized: Sequence[str]) -> Int64s:
    return np.array([len(text.split()) for text in tokenized], np.int64)
