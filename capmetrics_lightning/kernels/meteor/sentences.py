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
    for sentence in range(len(offsets) - 1):
        stop = offsets[sentence + 1]
        for start in range(offsets[sentence], stop):
            for extra in range(index.longest):
                words[start, FIRST_PHRASE + extra] = NO_PHRASE
            key, factor = np.uint64(0), np.uint64(1)
            for extra in range(min(index.longest, stop - start)):
                key += factor * word_keys[start + extra, 0]
                factor *= word_keys[start + extra, 1]
                bucket = np.int64(key >> shift)
                for phrase in range(buckets[bucket], buckets[bucket + 1]):
                    if keys[phrase] == key:
                        words[start, FIRST_PHRASE + extra] = phrase
