"""SPICE on spaCy's dependencies, or on the user's scene-graph parser, without Java."""

import functools
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.metrics.semantic.spice_matching import CATEGORIES, GraphPair, Tally
from capmetrics_lightning.metrics.tokenized import TokenizedMetric
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.meteor.files import IRREGULAR_FORMS, SYNSETS, DataFile, describe, find
from capmetrics_lightning.text.lexicon.wordnet import read_wordnet
from capmetrics_lightning.text.parsing.scene_graphs.graph import Proposition, merge
from capmetrics_lightning.text.parsing.scene_graphs.parsers import CustomParser, ParserFunction, SpacyParser
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

WordNetFiles = tuple[DataFile, DataFile]

_SPACY_KEY, _CUSTOM_KEY = "spice_spacy", "spice_custom"

_reference_graphs: MemoryCache[Hashable, tuple[Proposition, ...]] = MemoryCache(
    2**28, lambda _, graph: 1000 + 400 * len(graph)
)


@remembered(2**16)
def _synsets(wordnet: WordNetFiles | None, phrase: str) -> frozenset[int]:
    return read_wordnet(*wordnet).synsets(phrase.replace(" ", "_")) if wordnet else frozenset()


class SPICE(TokenizedMetric):
    """An approximation of SPICE (Anderson et al., 2016): the F-score of a caption's scene-graph tuples.

    The caption, and all its references together, become graphs of objects, attributes and relations. Two tuples match
    if their words are equal or WordNet synonyms in each position. The corpus score is the mean over captions. It runs
    from 0 to 1, but as in the original a caption can pass 1 when two of its tuples match the same reference tuple.

    The original's Java parser is replaced by rules on spaCy's dependencies, so the numbers are close to published
    ones and not equal to them. The key is therefore ``spice_spacy``. Six more keys end in ``_object``, ``_attribute``,
    ``_relation``, ``_color``, ``_count`` and ``_size``. Each is NaN for a caption whose references have no such tuple,
    and its mean skips those. ``Report.details`` lists each caption's matched, unsupported and missed tuples.

    Args:
        model: An installed English spaCy pipeline; by default ``en_core_web_sm``.
        parser: Replaces spaCy and our rules: a function from one tokenized caption to tuples of strings, each
            ``(object,)``, ``(object, attribute)`` or ``(subject, relation, object)``. The keys then start with
            ``spice_custom``.
        synonyms: If false, only equal words are merged and matched.
        data_dir: An unpacked Meteor 1.5 release to read WordNet from, as for ``METEOR``.
        tokenizer: ``"ptb"``, ``"none"`` for text that is tokenized already, or a function of one caption.
        name: Replaces the start of the keys.

    Raises:
        ImportError: spaCy or the pipeline is not installed.

    Example:
        >>> spice = SPICE(parser=lambda caption: [tuple(caption.split())])
        >>> spice.update(["car red"], [["automobile red", "tree"]])
        >>> spice.compute()["spice_custom"].item()
        0.8
    """

    registry_name = "spice"
    english_only = True

    def __init__(
        self,
        *,
        model: str | None = None,
        parser: ParserFunction | None = None,
        synonyms: bool = True,
        data_dir: PathLike | None = None,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("synonyms", synonyms)
        if parser is not None and model is not None:
            raise ValueError("parser replaces spaCy, so model would have no effect. Pass only one of them.")
        if parser is not None and str(name).lower().startswith(_SPACY_KEY):
            raise ValueError(f"The name {name!r} stands for the built-in parser. Choose another for your own.")
        chosen = SpacyParser(DEFAULT_MODEL if model is None else model) if parser is None else CustomParser(parser)
        wordnet = (find(SYNSETS, data_dir), find(IRREGULAR_FORMS, data_dir)) if synonyms else None
        settings = {"parser": chosen.name, "synonyms": describe(*wordnet) if wordnet else "none"}
        super().__init__(tokenizer=tokenizer, name=name, settings=settings, identity=chosen.lasting_identity, **kwargs)
        self._parser = chosen
        self._wordnet = wordnet
        # The bare name would claim the original's numbers.
        own_key = _SPACY_KEY if parser is None else _CUSTOM_KEY
        self._key = own_key if self.name.lower() == self.registry_name else self.name
        self.english_only = parser is None or synonyms

    @property
    def result_keys(self) -> tuple[str, ...]:
        return tuple(self._key if category == "all" else f"{self._key}_{category}" for category in CATEGORIES)

    def measure(self, batch: Batch) -> Measured:
        captions = self.tokenizer(batch.captions)
        pairs = [
            GraphPair(self._graph([caption]), self._reference_graph(references))
            for caption, references in zip(captions, batch.references, strict=True)
        ]
        rows = [[value for category in CATEGORIES for value in pair.tally(category)] for pair in pairs]
        return Measured(
            torch.tensor(rows, dtype=torch.float64, device=self.work_device),
            empty=[not caption.strip() for caption in captions],
            details=[pair.explanation() for pair in pairs],
        )

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        f_scores, defined, *_ = totals.unflatten(-1, (len(CATEGORIES), len(Tally._fields))).unbind(-1)
        # Sums that are worked out by subtraction may leave a rounding error where no caption counts.
        return torch.where(defined > 0, f_scores / defined, torch.nan)

    def _graph(self, tokenized: Sequence[str]) -> tuple[Proposition, ...]:
        return merge(chain.from_iterable(self._parser(tokenized)), functools.partial(_synsets, self._wordnet))

    def _reference_graph(self, references: Sequence[str]) -> tuple[Proposition, ...]:
        tokenized = tuple(self.tokenizer(references))
        return _reference_graphs.get((self._parser.identity, self._wordnet, tokenized), lambda: self._graph(tokenized))
