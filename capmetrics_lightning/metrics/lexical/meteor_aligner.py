"""From captions to the statistics of METEOR 1.5."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from capmetrics_lightning.kernels.meteor.sentences import FIRST_PHRASE, Batch, Integers, Synsets, mark_phrases
from capmetrics_lightning.kernels.meteor.statistics import COLUMNS, fill_statistics
from capmetrics_lightning.metrics.lexical.meteor_batches import BatchAligner
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.meteor import files
from capmetrics_lightning.text.lexicon.meteor.normalizer import Normalizer
from capmetrics_lightning.text.lexicon.meteor.paraphrases import load_paraphrases, word_key
from capmetrics_lightning.text.lexicon.stems import snowball_stem
from capmetrics_lightning.text.lexicon.wordnet import read_wordnet

# pycocoevalcap joins captions with this on their way to the jar. It deletes it from a candidate, while in a reference
# it starts another reference. Tokenizing leaves it only inside a tag or an address.
_SEPARATOR = "|||"


class MeteorFiles(NamedTuple):
    """All that METEOR 1.5 reads."""

    function_words: files.DataFile
    prefixes: files.DataFile
    synsets: files.DataFile
    irregular_forms: files.DataFile
    paraphrases: files.DataFile


def find_meteor_files(data_dir: PathLike | None = None) -> MeteorFiles:
    """Check that METEOR 1.5 can run, without loading anything yet."""
    return MeteorFiles(
        files.find(files.FUNCTION_WORDS, data_dir),
        files.find(files.PREFIXES, data_dir),
        files.find(files.SYNSETS, data_dir),
        files.find(files.IRREGULAR_FORMS, data_dir),
        files.find(files.PARAPHRASES, data_dir),
    )


class MeteorAligner(BatchAligner):
    """Gives the jar's 23 statistics and the chunks that count. :func:`shared_aligner` returns the process's own."""

    def __init__(self, data: MeteorFiles) -> None:
        # A word's description ends with the two numbers of its word_key, which its phrases then replace.
        super().__init__(columns=COLUMNS, word_columns=FIRST_PHRASE + 2)
        self._normalize = Normalizer(data.prefixes.lines())
        self._function_words = frozenset(data.function_words.lines())
        self._paraphrases = load_paraphrases(data.paraphrases)
        self._wordnet = read_wordnet(data.synsets, data.irregular_forms)
        self._synsets = Synsets(self._wordnet.offsets, self._wordnet.numbers)

    def _split_candidate(self, candidate: str) -> list[str]:
        # pycocoevalcap also halves runs of spaces, which changes what the normaliser's patterns consume.
        return self._normalize(candidate.replace(_SEPARATOR, "").replace("  ", " "))

    def _split_references(self, references: Sequence[str]) -> list[list[str]]:
        return list(map(self._normalize, f" {_SEPARATOR} ".join(references).split(_SEPARATOR)))

    def _describe(self, words: list[str]) -> Iterator[Sequence[int]]:
        for word, stem in zip(words, map(snowball_stem, words), strict=True):
            is_function = word in self._function_words
            own = _java_hash(word)
            yield (
                own,
                own if stem == word else _java_hash(stem),
                *self._wordnet.entries(word),
                is_function,
                *word_key(word),
            )

    def _in_context(self, described: Integers, offsets: Integers) -> Integers:
        rows = np.empty((len(described), FIRST_PHRASE + self._paraphrases.longest), np.int32)
        rows[:, :FIRST_PHRASE] = described[:, :FIRST_PHRASE]
        mark_phrases(rows, offsets, described[:, FIRST_PHRASE:].copy().view(np.uint64), self._paraphrases)
        return rows

    def _align(self, batch: Batch, statistics: Integers, first: int, step: int) -> None:
        fill_statistics(batch, self._synsets, self._paraphrases, statistics, first, step)


@remembered(2)
def shared_aligner(data: MeteorFiles) -> MeteorAligner:
    """Return the one aligner, with its prepared references, that all metrics on these data use."""
    return MeteorAligner(data)


def _java_hash(word: str) -> int:
    """Meteor compares words and stems by Java's string hash, so that ``tv`` matches ``v8``."""
    value = 0
    for unit in memoryview(word.encode("utf-16", "surrogatepass")).cast("H")[1:]:
        value = (31 * value + unit) & 0xFFFFFFFF
    return value
