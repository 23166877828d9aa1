"""ROUGE-W."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.kernels.weighted_lcs import weighted_lcs
from capmetrics_lightning.metrics.lexical.rouge_base import Measure, PairwiseRouge
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

_HIGHEST_EXPONENT = 10


class RougeWScorer(PairwiseRouge):
    registry_name = "rouge_w"

    def __init__(
        self,
        *,
        exponent: float = 1.2,
        measure: Measure = "f",
        beta: float = 1.0,
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        exponent = positive_number("exponent", exponent)
        if not 1 <= exponent <= _HIGHEST_EXPONENT:
            raise ValueError(f"exponent must be from 1 to {_HIGHEST_EXPONENT}, not {exponent!r}.")
        settings = {"exponent": exponent}
        super().__init__(measure=measure, beta=beta, settings=settings, tokenizer=tokenizer, name=name, **kwargs)
        self.exponent = exponent

    def _overlaps(self, candidates: Rows, references: Clips) -> Floats:
        return weighted_lcs(candidates, references, self.exponent) ** (1 / self.exponent)
