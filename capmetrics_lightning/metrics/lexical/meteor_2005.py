"""The first METEOR, of 2005."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.meteor import sentences
from capmetrics_lightning.kernels.meteor.stages import (
    CANDIDATE_WORDS,
    CHUNKS,
    COLUMNS,
    CUT_SHORT,
    MATCHES,
    REFERENCE_WORDS,
    fill_staged_statistics,
)
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.lexical.base import TokenizedScorer
from capmetrics_lightning.metrics.lexical.meteor_batches import BatchAligner
from capmetrics_lightning.scoring.arrays import numpy_reduction
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import CoverageWarning, warn
from capmetrics_lightning.text.lexicon.meteor import files
from capmetrics_lightning.text.lexicon.stems import porter_stems
from capmetrics_lightning.text.lexicon.wordnet import read_wordnet
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice
from capmetrics_lightning.text.tokenizers.word_hashes import content_hash

_CUT_SHORT_DETAIL = "The search was cut short, so an alignment with fewer crossings may exist."


class METEOR2005Scorer(TokenizedScorer):
    registry_name = "meteor_2005"
    english_only = True

    def __init__(
        self,
        *,
        data_dir: PathLike | None = None,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        data = files.find(files.SYNSETS, data_dir), files.find(files.IRREGULAR_FORMS, data_dir)
        super().__init__(tokenizer=tokenizer, name=name, settings={"data": files.describe(*data)}, **kwargs)
        self._data = data

    def measure(self, batch: Batch) -> Measured:
        statistics = _shared_aligner(*self._data).statistics(batch.captions, batch.references, self.tokenizer)
        if statistics[:, CUT_SHORT].any():
            warn(
                CoverageWarning,
                "Some captions repeat too many words for METEOR2005 to try every alignment, so their fragmentation "
                "penalty is approximate. The details of a report name them.",
            )
        return Measured(
            self._array(statistics[:, :CUT_SHORT]),
            empty=(statistics[:, CANDIDATE_WORDS] == 0).tolist(),
            details=[_CUT_SHORT_DETAIL if cut_short else "" for cut_short in statistics[:, CUT_SHORT]],
        )

    @staticmethod
    @numpy_reduction
    def reduce(totals: Floats, count: int) -> Floats:
        matches = totals[..., MATCHES]
        precision, recall = matches / totals[..., CANDIDATE_WORDS], matches / totals[..., REFERENCE_WORDS]
        f_mean = 10 * precision * recall / (recall + 9 * precision)
        penalty = 0.5 * (totals[..., CHUNKS] / matches) ** 3
        return np.where(matches > 0, f_mean * (1 - penalty), 0.0)[..., None]


class _StagedAligner(BatchAligner):
    def __init__(self, synsets: files.DataFile, irregular_forms: files.DataFile) -> None:
        super().__init__(columns=COLUMNS, word_columns=sentences.BASE_ENTRY + 1)
        self._wordnet = read_wordnet(synsets, irregular_forms)
        self._synsets = sentences.Synsets(self._wordnet.offsets, self._wordnet.numbers)

    def _split_candidate(self, candidate: str) -> list[str]:
        return candidate.split()

    def _split_references(self, references: Sequence[str]) -> list[list[str]]:
        return [reference.split() for reference in references]

    def _describe(self, words: list[str]) -> Iterator[Sequence[int]]:
        for word, stem in zip(words, porter_stems(words), strict=True):
            yield _number(word), _number(stem), *self._wordnet.entries(word)

    def _align(self, batch: sentences.Batch, statistics: sentences.Integers, first: int, step: int) -> None:
        fill_staged_statistics(batch, self._synsets, statistics, first, step)


_shared_aligner = remembered(2)(_StagedAligner)


def _number(word: str) -> int:
    return int.from_bytes(content_hash(word.encode("utf-8", "surrogatepass")), "little")
