"""Repetition within a caption."""

from collections.abc import Iterable, Sequence
from typing import Any

from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.scoring.arrays import Array
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class RepeatedNgramsScorer(Diagnostic):
    registry_name = "repeated_ngrams"
    higher_is_better: bool | None = False

    def __init__(
        self, *, n: int = 2, tokenizer: TokenizerChoice = "auto", name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(tokenizer=tokenizer, name=name, settings={"n": whole_number("n", n, 1, 9)}, **kwargs)
        self.n = n

    def _values(self, sentences: list[list[str]]) -> Array:
        return self._column([repeated_share([words], self.n) for words in sentences])


def repeated_share(sentences: Iterable[Sequence[str]], n: int) -> float:
    """Return the share of the sentences' n-grams that repeat an earlier one."""
    ngrams = [ngram for words in sentences for ngram in zip(*(words[skip:] for skip in range(n)), strict=False)]
    return (len(ngrams) - len(set(ngrams))) / max(1, len(ngrams))
