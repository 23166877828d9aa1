"""ROUGE-N."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.ngram_rows import shared_ngrams
from capmetrics_lightning.kernels.rows import Int64s, Rows
from capmetrics_lightning.metrics.lexical.rouge_base import Measure, PairwiseRouge
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class RougeNScorer(PairwiseRouge):
    registry_name = "rouge_n"

    def __init__(
        self,
        *,
        n: int = 2,
        measure: Measure = "recall",
        beta: float = 1.0,
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"n": whole_number("n", n, 1, 9)}
        name = f"rouge_{n}" if name is None else name
        super().__init__(measure=measure, beta=beta, settings=settings, tokenizer=tokenizer, name=name, **kwargs)
        self.n = n

    def _overlaps(self, candidates: Rows, references: Clips) -> Int64s:
        return shared_ngrams(candidates, references, self.n)[0][:, -1]

    def _sizes(self, lengths: Int64s) -> Int64s:
        return lengths - (self.n - 1)
