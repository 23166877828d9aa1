"""Captions that stop in mid-phrase."""

from collections.abc import Sequence
from typing import Any

from capmetrics_lightning.data.batch import as_list
from capmetrics_lightning.metrics.diagnostic.base import Diagnostic
from capmetrics_lightning.scoring.arrays import Array
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

DANGLING_WORDS = (
    *("a", "an", "the", "his", "its", "their"),
    *("and", "or", "but", "while", "as", "is", "are"),
    *("at", "for", "from", "in", "into", "near", "of", "on", "onto", "to", "with"),
)


class DanglingEndingsScorer(Diagnostic):
    registry_name = "dangling_endings"
    higher_is_better: bool | None = False

    def __init__(
        self,
        *,
        words: Sequence[str] = DANGLING_WORDS,
        tokenizer: TokenizerChoice = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        dangling = frozenset(word.lower() for word in as_list(words, "words", "word"))
        super().__init__(tokenizer=tokenizer, name=name, settings={"words": " ".join(sorted(dangling))}, **kwargs)
        self.words = dangling
        self.english_only = dangling == set(DANGLING_WORDS)

    def _values(self, sentences: list[list[str]]) -> Array:
        # The PTB tokenizer takes a final "a." for an initial, and keeps its period.
        return self._column([bool(words) and words[-1].lower().rstrip(".") in self.words for words in sentences])
