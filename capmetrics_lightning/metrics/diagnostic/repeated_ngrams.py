"""Repetition within a caption."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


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
        self, *, n: int = 2, tokenizer: TokenizerChoice = "auto", name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(tokenizer=tokenizer, name=name, settings={"n": whole_number("n", n, 1, 9)}, **kwargs)
        self.n = n

    def _values(self, sentences: list[list[str]]) -> Tensor:
        return self._column([repeated_share([words], self.n) for words in sentences])


def repeated_share(sentences: Iterable[Sequence[str]], n: int) -> float:
    """Return the share of the sentences' n-grams that repeat an earlier one."""
    ngrams = [ngram for words in sentences for ngram in zip(*(words[skip:] for skip in range(n)), strict=False)]
    return (len(ngrams) - len(set(ngrams))) / max(1, len(ngrams))
