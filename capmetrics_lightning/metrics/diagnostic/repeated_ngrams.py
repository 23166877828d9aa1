"""Repetition within a caption."""

from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import count_ngrams
from capmetrics_lightning.kernels.ragged import sum_by
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice
from capmetrics_lightning.text.tokenizers.word_hashes import hash_words


class RepeatedNgrams(Diagnostic):
    """The share of a caption's n-grams that repeat an earlier one, from 0 to 1; key ``repeated_ngrams``.

    The corpus score is the mean. A caption of fewer than ``n`` words scores 0.

    Args:
        n: The length of the n-grams, from 1 to 9.
        tokenizer: As for every metric over words.
        name: Replaces the key.

    Example:
        >>> RepeatedNgrams().evaluate(["a man and a man"]).corpus
        {'repeated_ngrams': 0.25}
    """

    registry_name = "repeated_ngrams"
    higher_is_better = False

    def __init__(
        self, *, n: int = 2, tokenizer: TokenizerChoice = "ptb", name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(tokenizer=tokenizer, name=name, settings={"n": whole_number("n", n, 1, 9)}, **kwargs)
        self.n = n

    def _values(self, sentences: list[list[str]]) -> Tensor:
        rows = self._rows(list(map(hash_words, sentences)))
        ngrams = count_ngrams(rows, self.n)
        repeats = sum_by(ngrams.sentences, torch.where(ngrams.orders == self.n - 1, ngrams.counts - 1, 0), len(rows))
        return (repeats.double() / (rows.lengths - self.n + 1).clamp(min=1))[:, None]
