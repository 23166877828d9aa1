"""SMURF: SPARCS for meaning, SPURTS for style and MIMA for grammar, and their fusion."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text.encoder import TextEncoder
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.concepts import PUNCTUATION, clean, concepts, word_tokenizer

STYLE_MODEL = "distilbert/distilroberta-base"
GRAMMAR_MODEL = "distilbert-base-uncased"

# Of SPARCS, SPURTS and MIMA, as the authors estimated them with these two models.
_MEANS = (0.400853, 0.402463, 0.489233)
_DEVIATIONS = (0.171832, 0.052658, 0.035721)
_OUTLIER = -1.96
_CACHE_BYTES = 2**28


class SMURF(CaptionMetric):
    """SMURF (Feinglass and Yang, 2021), equal to the authors' published scores; about -1 to 2, and -7 if empty.

    SPARCS is the F value of a caption's stemmed content words, weighted by the share of references that have them.
    SPURTS and MIMA read the attention of two language models over the caption alone. All three lie between 0 and 1.
    SMURF standardises them, and adds to SPARCS a reward for style and a penalty for bad grammar. The keys are
    ``smurf``, ``smurf_sparcs``, ``smurf_spurts`` and ``smurf_mima``, and the corpus scores are means.

    Args:
        style_model: The model of SPURTS, as a name on the Hugging Face hub or a folder.
        grammar_model: The model of MIMA. The standardisation fits the default models only, so these two options are
            meant for local copies of them. The signature holds a checksum of each.
        batch_tokens: The most tokens that a model sees at once.
        allow_untrained: Accept models that are wholly or partly as they were initialised. The scores mean nothing.
        precision: As for ``CLIPEncoder``.
        name: Replaces ``smurf`` in the keys.

    Example:
        >>> SMURF().score(["a person is mopping the floor"], [["a man sweeps the floor of a gym"]])  # doctest: +SKIP
    """

    registry_name = "smurf"
    requirements = Requirements(extras=("semantic",), models=(STYLE_MODEL, GRAMMAR_MODEL))
    english_only = True

    def __init__(
        self,
        *,
        style_model: PathLike = STYLE_MODEL,
        grammar_model: PathLike = GRAMMAR_MODEL,
        batch_tokens: int = 2048,
        allow_untrained: bool = False,
        precision: Precision = "float32",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        word_tokenizer()
        style = TextEncoder(style_model, allow_untrained, batch_tokens, _CACHE_BYTES, precision=precision)
        grammar = TextEncoder(grammar_model, allow_untrained, batch_tokens, _CACHE_BYTES, precision=precision)
        if not style.marks_spaces:
            raise ValueError(f"style_model must be a RoBERTa, such as {STYLE_MODEL!r}, and {style_model} is not.")
        settings = {"nltk": version("nltk"), **style.signature_as("style"), **grammar.signature_as("grammar")}
        super().__init__(name=name, settings=settings, **kwargs)
        self._style, self._grammar = style, grammar
        self._stop_tokens = self._style_tokens(STOP_WORDS)
        self._punctuation_tokens = self._style_tokens(PUNCTUATION)

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_sparcs", f"{self.name}_spurts", f"{self.name}_mima"

    def measure(self, batch: Batch) -> Measured:
        captions = list(map(clean, batch.captions))
        empty = [not caption.strip() for caption in captions]
        style, grammar = self._style, self._grammar
        spurts, cut_for_style = self._flows(style, [self._distinctive(style.pieces(text)) for text in captions])
        typicality, cut_for_grammar = self._flows(grammar, list(map(grammar.pieces, captions)))
        truncated = list(map(max, cut_for_style, cut_for_grammar))
        remedy = "Only style and grammar are affected. Score a paragraph sentence by sentence"
        warn_of_truncation(self, truncated, grammar.context_length, remedy)
        rows = [
            (0.0, 0.0, 0.0) if is_empty else (_sparcs(caption, references), of_style, 1 - of_grammar)
            for caption, references, of_style, of_grammar, is_empty in zip(
                batch.captions, batch.references, spurts, typicality, empty, strict=True
            )
        ]
        parts = torch.tensor(rows, dtype=torch.float64, device=self.work_device)
        return Measured(torch.column_stack([_fuse(parts), parts]), empty=empty, truncated=truncated)

    def _style_tokens(self, words: frozenset[str]) -> set[int]:
        numbers = (self._style.token_id(token) for word in words for token in (word, f"Ġ{word}"))
        return {number for number in numbers if number is not None}

    def _distinctive(self, pieces: list[int]) -> list[int]:
        """Drop punctuation and hide stop words. As in the authors' code, that includes fragments that look like one."""
        hidden = self._style.padding
        kept = (piece for piece in pieces if piece not in self._punctuation_tokens)
        return [hidden if piece in self._stop_tokens else piece for piece in kept]

    def _flows(self, encoder: TextEncoder, texts: list[list[int]]) -> tuple[list[float], Sequence[bool]]:
        rows, truncated = zip(*map(encoder.enclose, texts), strict=True)
        return encoder.flows(list(map(tuple, rows)), self.device), truncated


def _sparcs(caption: str, references: Sequence[str]) -> float:
    counts = Counter(concept for reference in references for concept in concepts(reference))
    found = [counts[concept] for concept in concepts(caption)]
    matched = sum(found)
    # The harmonic mean of m / (m + unmatched) and m / total, with every weight multiplied by the number of references.
    return 2 * matched / (matched + len(references) * found.count(0) + counts.total()) if matched else 0.0


def _fuse(parts: Tensor) -> Tensor:
    meaning, style, grammar = ((parts - parts.new_tensor(_MEANS)) / parts.new_tensor(_DEVIATIONS)).unbind(1)
    penalty, reward = (grammar - _OUTLIER).clamp(max=0), (style - _OUTLIER).clamp(min=0)
    return torch.where(meaning < _OUTLIER, (meaning + penalty) / 2, (meaning + reward + penalty) / 3)
