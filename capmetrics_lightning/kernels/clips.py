"""The word hashes of the references of many clips, in host memory."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows
from capmetrics_lightning.text.tokenizers.word_hashes import END_OF_SENTENCE

Number = TypeVar("Number", np.int64, np.float64)

# The n-grams of so many words stay in a processor's cache.
_WORDS_IN_A_PART = 1 << 14


class Clips(NamedTuple):
    """Clip ``i`` owns the sentences from ``bounds[i]`` to ``bounds[i + 1]``."""

    sentences: Rows
    bounds: Int64s

    def for_each_sentence(self, values: Int64s) -> Int64s:
        """Repeat each clip's value for all its sentences."""
        return values.repeat(self.bounds[1:] - self.bounds[:-1])

    def highest(self, values: NDArray[Number]) -> NDArray[Number]:
        """Return, of one value a sentence, the highest of each clip."""
        return np.maximum.reduceat(values, self.bounds[:-1])

    def mean_lengths(self) -> Floats:
        """Return the mean number of words in each clip's sentences."""
        return np.diff(self.sentences.bounds[self.bounds]) / np.diff(self.bounds)

    def parts(self) -> Iterator[tuple[int, int, "Clips"]]:
        """Yield the first clip, the one after the last, and the clips of consecutive parts of bounded size."""
        words, start = self.sentences.bounds[self.bounds], 0
        while start < len(words) - 1:
            stop = max(start + 1, int(words.searchsorted(words[start] + _WORDS_IN_A_PART)) - 1)
            bounds = self.bounds[start : stop + 1]
            yield start, stop, Clips(self.sentences.between(bounds[0], bounds[-1]), bounds - bounds[0])
            start = stop


@compiled
def split_clips(values: Int64s, starts: Int64s, stops: Int64s) -> Clips:
    """Read the stretches that ``hash_clip`` wrote: a hash of the whole, then sentences that each have an end mark."""
    sentences = total = 0
    for clip in range(len(starts)):
        row = values[starts[clip] + 1 : stops[clip]]
        total += len(row)
        for place in range(len(row)):
            sentences += row[place] == END_OF_SENTENCE
    words, ends = np.empty(total - sentences + 1, np.int64), np.zeros(sentences + 2, np.int64)
    bounds = np.zeros(len(starts) + 1, np.int64)
    count, sentence = np.uint64(0), np.uint64(1)
    for clip in range(len(starts)):
        row = values[starts[clip] + 1 : stops[clip]]
        for place in range(len(row)):
            words[count], ends[sentence] = row[place], count
            count += np.uint64(row[place] != END_OF_SENTENCE)
            sentence += np.uint64(row[place] == END_OF_SENTENCE)
        bounds[clip + 1] = np.int64(sentence) - 1
    return Clips(Rows(words[: total - sentences], ends[: sentences + 1]), bounds)


def read_clips(rows: Rows) -> Clips:
    """Read rows that ``hash_clip`` wrote."""
    return split_clips(rows.values, rows.bounds[:-1], rows.bounds[1:])
