"""ROUGE-L as the COCO caption evaluation computes it."""

from typing import Any

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.lcs import lcs_lengths
from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.metrics.lexical.base import CountingMetric
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class RougeL(CountingMetric):
    """ROUGE-L (Lin, 2004), from 0 to 1, equal to pycocoevalcap's ``Rouge``.

    It is the F-measure of the longest common subsequence. The best precision and the best recall are each taken
    over all references, and may come from different ones. The corpus score is the mean.

    Args:
        beta: How many times more recall counts than precision.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces the key ``rouge_l``.

    Example:
        >>> RougeL().score(["a b c d"], [["a b", "a b c d e f g h"]])
        {'rouge_l': tensor([1.], dtype=torch.float64)}
    """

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
