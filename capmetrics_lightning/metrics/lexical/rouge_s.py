"""ROUGE-S and ROUGE-SU."""

from typing import Any

from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramIndex
from capmetrics_lightning.kernels.overlap import reference_overlaps
from capmetrics_lightning.kernels.reference_set import ReferenceLayout
from capmetrics_lightning.kernels.skip_bigrams import count_skip_bigrams, skip_bigram_totals
from capmetrics_lightning.metrics.lexical.base import Corpus
from capmetrics_lightning.metrics.lexical.rouge_base import Measure, PairwiseRouge
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class RougeS(PairwiseRouge):
    """ROUGE-S (Lin, 2004), from 0 to 1: the overlap of word pairs in sentence order, with any gap between them.

    The best reference counts, and the corpus score is the mean. Without ``max_skip``, time and memory grow with the
    square of a caption's length.

    Args:
        max_skip: How many words may stand between the two of a pair; by default any number.
        unigrams: Count single words as well, which gives ROUGE-SU.
        measure: ``"f"``, ``"recall"`` or ``"precision"``.
        beta: How many times more recall counts than precision in the F-measure.
        tokenizer: ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"`` (tokenized already) or a function of one caption.
        name: Replaces the key, which is ``rouge_s`` or ``rouge_su``, followed by ``max_skip`` if there is one.

    Example:
        >>> RougeS().score(["police kill the gunman"], [["police killed the gunman"]])
        {'rouge_s': tensor([0.5000], dtype=torch.float64)}
    """

    registry_name = "rouge_s"

    def __init__(
        self,
        *,
        max_skip: int | None = None,
        unigrams: bool = False,
        measure: Measure = "f",
        beta: float = 1.0,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        limit = "" if max_skip is None else whole_number("max_skip", max_skip, 0)
        name = f"rouge_s{'u' if unigrams else ''}{limit}" if name is None else name
        settings = {"max_skip": max_skip, "unigrams": bool(unigrams)}
        super().__init__(measure=measure, beta=beta, settings=settings, tokenizer=tokenizer, name=name, **kwargs)
        self._pairs = max_skip, bool(unigrams)

    def _overlaps(self, corpus: Corpus) -> tuple[Tensor, ReferenceLayout]:
        def build() -> NgramIndex:
            references, layout = corpus.references()
            return NgramIndex.build([count_skip_bigrams(references, *self._pairs)], layout, max_order=1)

        index = corpus.prepared(("skip bigrams", self._pairs), build)
        pairs = count_skip_bigrams(corpus.candidates, *self._pairs)
        return reference_overlaps(pairs, corpus.clips, index), index.layout

    def _sizes(self, lengths: Tensor) -> Tensor:
        return skip_bigram_totals(lengths, *self._pairs)
