"""Sentences as the aligners read them: a row of integers for each word."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.text.lexicon.meteor.paraphrases import ParaphraseIndex

Integers = NDArray[np.signedinteger[Any]]

# The columns of a word. The 2005 METEOR has only the first four. Column FIRST_PHRASE + n holds the number of the
# phrase of n + 1 words that starts here, or NO_PHRASE.
WORD, STEM, OWN_ENTRY, BASE_ENTRY, IS_FUNCTION, FIRST_PHRASE = range(6)
NO_PHRASE = -1
_WORDS_AT_ONCE = 64


class Batch(NamedTuple):
    """Candidates and their references.

    Attributes:
        candidates: The words of all candidates, end to end.
        candidate_offsets: Where each candidate starts, and where the last ends.
        references: The words of all references, end to end.
        reference_offsets: Where each reference starts, and where the last ends.
        sample_offsets: The number of each sample's first reference, and the count of references.
    """

    candidates: Integers
    candidate_offsets: Integers
    references: Integers
    reference_offsets: Integers
    sample_offsets: Integers


class Synsets(NamedTuple):
    """The arrays of a :class:`~capmetrics_lightning.text.lexicon.wordnet.WordNet`."""

    offsets: Integers
    numbers: Integers


@compiled
def mark_phrases(words: Integers, offsets: Integers, word_keys: NDArray[np.uint64], index: ParaphraseIndex) -> None:
    """Fill the phrase columns of ``words``, given the ``word_key`` of each."""
    keys, buckets, shift = index.keys, index.buckets, np.uint64(index.shift)
    wanted, spans = (
        np.empty((_WORDS_AT_ONCE, index.longest), np.uint64),
        np.empty((_WORDS_AT_ONCE, index.longest, 3), np.int64),
    )
    sentence = 0
    for first in range(0, len(words), _WORDS_AT_ONCE):
        count = min(_WORDS_AT_ONCE, len(words) - first)
        for word in range(count):
            while offsets[sentence + 1] <= first + word:
                sentence += 1
            key, factor = np.uint64(0), np.uint64(1)
            for extra in range(index.longest):
                fits = first + word + extra < offsets[sentence + 1]
                if fits:
                    key += factor * word_keys[first + word + extra, 0]
                    factor *= word_keys[first + word + extra, 1]
                wanted[word, extra], spans[word, extra, 1] = key, fits
        # The index is far larger than a cache. These two loops have no branch, so their waits for memory overlap.
        for word in range(count):
            for extra in range(index.longest):
                bucket = wanted[word, extra] >> shift
                spans[word, extra, 0] = buckets[bucket]
                spans[word, extra, 1] *= buckets[bucket + np.uint64(1)]
        for word in range(count):
            for extra in range(index.longest):
                spans[word, extra, 2] = keys[min(spans[word, extra, 0], len(keys) - 1)]
        for word in range(count):
            for extra in range(index.longest):
                found = NO_PHRASE
                for phrase in range(spans[word, extra, 0], spans[word, extra, 1]):
                    found = phrase if keys[phrase] == wanted[word, extra] else found
                words[first + word, FIRST_PHRASE + extra] = found
