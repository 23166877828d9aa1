"""Telling quickly which words of a candidate share a synset with a word of a reference."""

import numpy as np

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.meteor.sentences import BASE_ENTRY, OWN_ENTRY, Integers, Synsets

FILTER_SLOTS = 1 << 13
FILTER_BITS = 16
_RECENT_WORDS = 256


@compiled
def synonym_suspects(candidate: Integers, references: Integers, synsets: Synsets) -> Integers:
    """Return a mask for each reference word. If bit ``i % FILTER_BITS`` is clear, candidate word i is no synonym."""
    offsets, numbers = synsets
    owners = np.zeros(FILTER_SLOTS, np.int16)
    for i in range(len(candidate)):
        for column in range(OWN_ENTRY, BASE_ENTRY + 1):
            entry = candidate[i, column]
            for n in range(offsets[entry], offsets[entry + 1]):
                owners[numbers[n] & (FILTER_SLOTS - 1)] |= 1 << (i % FILTER_BITS)
    suspects = np.empty(len(references), np.int64)
    # A clip's references repeat their words, and a common word has dozens of synsets.
    latest = np.zeros(_RECENT_WORDS, np.int64)
    for j in range(len(references)):
        slot = references[j, OWN_ENTRY] & (_RECENT_WORDS - 1)
        earlier, latest[slot], mask = latest[slot], j, 0
        is_same = references[earlier, OWN_ENTRY] == references[j, OWN_ENTRY]
        if j and is_same and references[earlier, BASE_ENTRY] == references[j, BASE_ENTRY]:
            suspects[j] = suspects[earlier]
            continue
        for column in range(OWN_ENTRY, BASE_ENTRY + 1):
            entry = references[j, column]
            for n in range(offsets[entry], offsets[entry + 1]):
                mask |= owners[numbers[n] & (FILTER_SLOTS - 1)]
        suspects[j] = mask
    return suspects


@compiled
def share_a_synset(candidate: Integers, i: int, reference: Integers, j: int, synsets: Synsets) -> bool:
    """Tell whether candidate word i and reference word j, or their base forms, have a synset in common."""
    offsets, numbers = synsets
    for column in range(OWN_ENTRY, BASE_ENTRY + 1):
        for other_column in range(OWN_ENTRY, BASE_ENTRY + 1):
            entry, other = candidate[i, column], reference[j, other_column]
            for n in range(offsets[entry], offsets[entry + 1]):
                for m in range(offsets[other], offsets[other + 1]):
                    if numbers[n] == numbers[m]:
                        return True
    return False
