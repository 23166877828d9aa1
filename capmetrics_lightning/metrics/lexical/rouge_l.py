"""ROUGE-L as the COCO caption evaluation computes it."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.lcs import lcs_lengths
from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.metrics.lexical.base import CountingScorer
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class RougeLScorer(CountingScorer):
    registry_name = "rouge_l"
    # The reference scorer splits at each single space, so to it an empty caption is one empty word.
    word_separator = " "

    def __init__(
        self, *, beta: float = 1.2, tokenizer: TokenizerChoice = "auto", name: str | None = None, **kwargs: Any
    ) -> None:
        beta = positive_number("beta", beta)
        super().__init__(tokenizer=tokenizer, name=name, settings={"beta": beta}, **kwargs)
        self.beta = beta

    def _count(self, candidates: Rows, references: Clips) -> Floats:
        common = lcs_lengths(candidates, references)
        precision = references.highest(common) / candidates.lengths
        recall = references.highest(common / references.sentences.lengths)
        return f_measure(precision, recall, self.beta)[:, None]
