"""ROUGE-N."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.ngram_rows import shared_ngrams
from capmetrics_lightning.kernels.rows import Int64s, Rows
from capmetrics_lightning.metrics.lexical.rouge_base import Measure, PairwiseRouge
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class RougeN(PairwiseRouge):
    """ROUGE-N (Lin, 2004), from 0 to 1: the share of a reference's n-grams that the caption has.

    The best reference counts, and the corpus score is the mean. There is no stemming and no jackknifing. The paper
    defines it as a recall; ``measure="f"`` gives what the ``rouge-score`` package reports for the same tokens.

    Args:
        n: The length of the n-grams, from 1 to 9.
        measure: ``"recall"``, ``"precision"`` or ``"f"``.
        beta: How many times more recall counts than precision in the F-measure.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key, which is ``rouge_1``, ``rouge_2`` and so on.

    Example:
        >>> RougeN(n=2).score(["police kill the gunman"], [["police killed the gunman"]])
        {'rouge_2': tensor([0.3333], dtype=torch.float64)}
    """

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
