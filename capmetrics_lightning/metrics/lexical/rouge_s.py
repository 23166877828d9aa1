"""ROUGE-S and ROUGE-SU."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.rows import Int64s, Rows
from capmetrics_lightning.kernels.skip_bigrams import shared_skip_bigrams, skip_bigram_totals
from capmetrics_lightning.metrics.lexical.rouge_base import Measure, PairwiseRouge
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

_ANY_DISTANCE = 2**31


class RougeSScorer(PairwiseRouge):
    registry_name = "rouge_s"

    def __init__(
        self,
        *,
        max_skip: int | None = None,
        unigrams: bool = False,
        measure: Measure = "f",
        beta: float = 1.0,
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        limit = "" if max_skip is None else whole_number("max_skip", max_skip, 0)
        name = f"rouge_s{'u' if unigrams else ''}{limit}" if name is None else name
        settings = {"max_skip": max_skip, "unigrams": bool(unigrams)}
        super().__init__(measure=measure, beta=beta, settings=settings, tokenizer=tokenizer, name=name, **kwargs)

    @property
    def _pairs(self) -> tuple[int, bool]:
        """How many words apart the two of a pair may be, and whether single words count."""
        max_skip = self.settings["max_skip"]
        return _ANY_DISTANCE if max_skip is None else min(max_skip + 1, _ANY_DISTANCE), self.settings["unigrams"]

    def _overlaps(self, candidates: Rows, references: Clips) -> Int64s:
        return shared_skip_bigrams(candidates, references, *self._pairs)

    def _sizes(self, lengths: Int64s) -> Int64s:
        return skip_bigram_totals(lengths, *self._pairs)
