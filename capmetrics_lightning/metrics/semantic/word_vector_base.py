"""What metrics over static word vectors share."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.rows import Floats, Int64s
from capmetrics_lightning.metrics.remarks import count_remarks, warn_of_unscorable, with_remark
from capmetrics_lightning.metrics.tokenized import TokenizedMetric
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_VECTORS, WordVectors
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice
from capmetrics_lightning.text.tokenizers.word_hashes import content_hash
from capmetrics_lightning.text.words import is_punctuation

Words = list[str]

_SAMPLES_AT_ONCE = 256
_NO_WORD = "no word of the references has a vector, stop words aside"
_FEW_WORDS = "most words of the references have no vector"

_clip_words: MemoryCache[tuple[str, str, int], list[Words]] = MemoryCache(
    2**28, lambda _, clip: 300 + sum(60 + 60 * len(words) for words in clip)
)


@dataclass(frozen=True)
class Bags:
    """The words with a vector of some candidates, and then of their references.

    Attributes:
        points: One vector for each distinct word.
        members: The rows of ``points``, one text after another.
        bounds: Text ``t`` is ``members[bounds[t] : bounds[t + 1]]``.
        pairs: For each reference, the numbers of its candidate and of itself.
        first_pairs: For each candidate, its first row of ``pairs``.
    """

    points: Floats
    members: Int64s
    bounds: Int64s
    pairs: Int64s
    first_pairs: Int64s

    def mean_vector_cosines(self, *, undefined: float) -> Floats:
        """Return the cosine of each pair's mean vectors, or ``undefined`` where one has no direction."""
        members, points, starts = map(torch.from_numpy, (self.members, self.points, self.bounds[:-1]))
        # A cosine is the same for sums as for means.
        sums = torch.nn.functional.embedding_bag(members, points, starts, mode="sum").numpy()
        lengths = np.sqrt(np.einsum("td,td->t", sums, sums))[self.pairs].prod(axis=1)
        products = np.einsum("pd,pd->p", sums[self.pairs[:, 0]], sums[len(self.first_pairs) :])
        cosines: Floats = np.divide(products, lengths, out=np.full_like(products, undefined), where=lengths > 0)
        return cosines


class WordVectorMetric(TokenizedMetric):
    """A metric that sees a text as the vectors of its words, less stop words and words that have none."""

    revision = 2

    def __init__(
        self,
        *,
        vectors: PathLike,
        stop_words: Collection[str] | None,
        tokenizer: TokenizerChoice,
        name: str | None,
        settings: Mapping[str, Any],
        **kwargs: Any,
    ) -> None:
        if isinstance(stop_words, str) or not all(isinstance(word, str) for word in stop_words or ()):
            raise TypeError(f"stop_words must be a list of words, not {stop_words!r:.80}.")
        dropped = frozenset(STOP_WORDS if stop_words is None else stop_words)
        label = "nltk" if dropped == STOP_WORDS else content_hash(ascii(sorted(dropped)).encode()).hex()
        opened = WordVectors.open(vectors)
        if name in (None, self.registry_name) and opened.is_spacy:
            name = f"{self.registry_name}_spacy"
        settings = {"vectors": opened.fingerprint, "stop_words": label, **settings}
        super().__init__(tokenizer=tokenizer, name=name, settings=settings, **kwargs)
        self.vectors = opened
        self.stop_words = dropped
        self.english_only = stop_words is None or opened.source == DEFAULT_VECTORS

    @abstractmethod
    def _compare(self, bags: Bags) -> Floats:
        """Return each candidate's score."""

    def measure(self, batch: Batch) -> Measured:
        candidates, clips = self._content_words(batch.captions), self._reference_words(batch.references)
        words = list(dict.fromkeys(chain(*candidates, *chain(*clips))))
        found = zip(words, self.vectors.find(words), strict=True)
        known = {word: vector for word, vector in found if vector is not None}
        remarks = [_remark(list(chain(*clip)), known) for clip in clips]
        scores = np.zeros(len(candidates))
        for start in with_progress(range(0, len(candidates), _SAMPLES_AT_ONCE), self.name):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            bags = _bags(candidates[part], clips[part], known)
            if len(bags.points):
                scores[part] = self._compare(bags)
        unknown = ([word for word in dict.fromkeys(words) if word not in known] for words in candidates)
        details = (f"no vector: {', '.join(words)}" if words else "" for words in unknown)
        measured = Measured(
            torch.as_tensor(scores[:, None], device=self.work_device),
            empty=[known.keys().isdisjoint(words) for words in candidates],
            skipped=[remark == _NO_WORD for remark in remarks],
            details=list(map(with_remark, details, remarks)),
        )
        return warn_of_unscorable(self, batch, measured)

    def _review(self, records: Records, statistics: Tensor) -> None:
        if 2 * count_remarks(records, _FEW_WORDS) > len(records):
            self._withhold(
                f"In most clips, {_FEW_WORDS}. Check that {self.vectors.source} suits their language and case."
            )

    def _content_words(self, texts: Sequence[str]) -> list[Words]:
        # That tokenizer drops "!" and keeps "!!", which has a vector like any word.
        dropped, is_ptb = self.stop_words, self.tokenizer.name == "ptb"
        return [
            [word for word in text.split() if word not in dropped and not (is_ptb and is_punctuation(word))]
            for text in self.tokenizer(texts)
        ]

    def _reference_words(self, clips: list[ClipReferences]) -> list[list[Words]]:
        keys = [(self.tokenizer.identity, self.settings["stop_words"], clip.digest) for clip in clips]

        def prepare(new_clips: list[ClipReferences]) -> list[list[Words]]:
            texts = iter(self._content_words(list(chain(*new_clips))))
            return [list(islice(texts, len(clip))) for clip in new_clips]

        return _clip_words.get_for(clips, keys, prepare)


def _remark(words: Words, known: Mapping[str, Any]) -> str:
    covered = sum(map(known.__contains__, words))
    return _NO_WORD if not covered else _FEW_WORDS if 2 * covered < len(words) else ""


def _bags(candidates: list[Words], clips: list[list[Words]], known: Mapping[str, Any]) -> Bags:
    texts = [*candidates, *chain(*clips)]
    words = list(chain(*texts))
    rows = {word: row for row, word in enumerate(filter(known.__contains__, dict.fromkeys(words)))}
    members = np.array([rows.get(word, -1) for word in words], dtype=np.int64)
    known_before = np.concatenate([[0], np.cumsum(members >= 0)])
    sizes = np.array(list(map(len, clips)), dtype=np.int64)
    owners = np.repeat(np.arange(len(clips)), sizes)
    return Bags(
        points=np.array([known[word] for word in rows], dtype=np.float64),
        members=members[members >= 0],
        bounds=known_before[np.cumsum([0, *map(len, texts)])],
        pairs=np.stack([owners, np.arange(len(candidates), len(texts))], axis=1),
        first_pairs=np.cumsum(sizes) - sizes,
    )
