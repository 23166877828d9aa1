"""The ``vectors=`` option of a metric, with one table a source for the whole process."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.word_vectors.files import open_vector_file
from capmetrics_lightning.text.lexicon.word_vectors.spacy_pipeline import find_pipeline, open_pipeline, pipeline_files
from capmetrics_lightning.text.lexicon.word_vectors.table import Vector, VectorTable, stamp

SPACY_PREFIX = "spacy:"
DEFAULT_PIPELINE = "en_core_web_md"
DEFAULT_VECTORS = SPACY_PREFIX + DEFAULT_PIPELINE

_tables: MemoryCache[str, VectorTable] = MemoryCache(8, lambda *_: 1)
# The cache takes None for a miss, so each answer is wrapped in a tuple.
_vectors: MemoryCache[tuple[str, str], tuple[Vector | None]] = MemoryCache(
    2**28, lambda _, found: 400 + (0 if found[0] is None else found[0].nbytes)
)


@dataclass(frozen=True)
class WordVectors:
    """Names a set of vectors without holding them, so that a copy or a pickle costs nothing.

    Attributes:
        source: An absolute path, or ``spacy:`` and a pipeline.
        fingerprint: Depends on the whole content, and not on where it lies.
    """

    source: str
    fingerprint: str

    @classmethod
    def open(cls, choice: PathLike) -> "WordVectors":
        if not isinstance(choice, str | os.PathLike):
            raise TypeError(
                f"vectors must be the path of a file or a name like {DEFAULT_VECTORS!r}, not {choice!r:.80}."
            )
        source = os.fspath(choice)
        if not source.startswith(SPACY_PREFIX):
            source = str(Path(source).expanduser().resolve())
        elif not (pipeline := source.removeprefix(SPACY_PREFIX)).isidentifier():
            source = f"{SPACY_PREFIX}{find_pipeline(pipeline)}"
        return cls(source, _table(source).fingerprint)

    @property
    def is_spacy(self) -> bool:
        return self.source.startswith(SPACY_PREFIX)

    def find(self, words: Sequence[str]) -> list[Vector | None]:
        """Return each word's vector, or None."""

        def read(missing: list[tuple[str, str]]) -> list[tuple[Vector | None]]:
            table = _table(self.source)
            if table.fingerprint != self.fingerprint:
                raise ValueError(
                    f"The word vectors in {self.source} have changed since the metric was made, from "
                    f"{self.fingerprint} to {table.fingerprint}. Restore them, or make the metric anew."
                )
            return [(vector,) for vector in table.find([word for _, word in missing])]

        return [vector for (vector,) in _vectors.get_many([(self.fingerprint, word) for word in words], read)]


def _table(source: str) -> VectorTable:
    if source.startswith(SPACY_PREFIX):
        folder = find_pipeline(source.removeprefix(SPACY_PREFIX))
        return _tables.get(stamp(pipeline_files(folder)), lambda: open_pipeline(folder))
    path = Path(source)
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no file of word vectors at {path}. Give a word2vec, GloVe or fastText file, or a spaCy pipeline "
            f"as in {DEFAULT_VECTORS!r}."
        )
    return _tables.get(stamp([path]), lambda: open_vector_file(path))
