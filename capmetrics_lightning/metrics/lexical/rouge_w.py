"""ROUGE-W."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.kernels.weighted_lcs import weighted_lcs
from capmetrics_lightning.metrics.lexical.rouge_base import Measure, PairwiseRouge
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

_HIGHEST_EXPONENT = 10


class RougeW(PairwiseRouge):
    """ROUGE-W (Lin, 2004), from 0 to 1: a longest common subsequence in which unbroken runs count for more.

    The best reference counts, and the corpus score is the mean. It follows the paper, in which a sentence scores 1
    against itself; the ROUGE-1.5.5 script normalises differently, and its numbers are not comparable.

    Args:
        exponent: A run of ``k`` words is worth ``k ** exponent``; from 1 to 10.
        measure: ``"f"``, ``"recall"`` or ``"precision"``.
        beta: How many times more recall counts than precision in the F-measure.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``rouge_w``.

    Example:
        >>> RougeW(exponent=2).score(["a b c d h i k", "a h b k c i d"], [["a b c d e f g"], ["a b c d e f g"]])
        {'rouge_w': tensor([0.5714, 0.2857], dtype=torch.float64)}
    """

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
