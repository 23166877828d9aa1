"""The staged aligner of the 2005 METEOR. i counts candidate words and j reference words."""

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.meteor.crossings import UNMATCHED, extend_alignment
from capmetrics_lightning.kernels.meteor.sentences import STEM, WORD, Batch, Integers, Synsets
from capmetrics_lightning.kernels.meteor.synonyms import FILTER_BITS, share_a_synset, synonym_suspects

# CUT_SHORT is 1 if, for any reference, the search may have missed an alignment with fewer crossings or chunks.
MATCHES, CANDIDATE_WORDS, REFERENCE_WORDS, CHUNKS, CUT_SHORT, COLUMNS = range(6)

_SYNONYM_STAGE = 2


@compiled
def fill_staged_statistics(batch: Batch, synsets: Synsets, statistics: Integers, first: int, step: int) -> None:
    """Fill every ``step``-th row of ``statistics``, which start as zeros, from ``first`` on."""
    offsets = batch.reference_offsets
    for sample in range(first, len(statistics), step):
        candidate = batch.candidates[batch.candidate_offsets[sample] : batch.candidate_offsets[sample + 1]]
        low, high = batch.sample_offsets[sample], batch.sample_offsets[sample + 1]
        references = batch.references[offsets[low] : offsets[high]]
        suspects = synonym_suspects(candidate, references, synsets)
        row, best = statistics[sample], -1.0
        for number in range(low, high):
            start, stop = offsets[number] - offsets[low], offsets[number + 1] - offsets[low]
            partners = np.full(len(candidate), UNMATCHED, np.int64)
            allowed = np.empty((len(candidate), stop - start), np.bool_)
            for stage in range(_SYNONYM_STAGE + 1):
                if _allow(stage, candidate, references[start:stop], suspects[start:stop], synsets, partners, allowed):
                    row[CUT_SHORT] |= not extend_alignment(allowed, partners)
            matches = chunks = 0
            for i in range(len(candidate)):
                if partners[i] != UNMATCHED:
                    matches += 1
                    chunks += i == 0 or partners[i - 1] + 1 != partners[i]
            # One division of whole numbers, so that references with equal scores tie exactly and the first is kept.
            weight = 2.0 * matches**2 * (len(candidate) + 9 * (stop - start))
            score = 10 * (2.0 * matches**3 - chunks**3) / weight if matches else 0.0
            if score > best:
                best = score
                row[MATCHES], row[CHUNKS] = matches, chunks
                row[CANDIDATE_WORDS], row[REFERENCE_WORDS] = len(candidate), stop - start


@compiled
def _allow(
    stage: int,
    candidate: Integers,
    reference: Integers,
    suspects: Integers,
    synsets: Synsets,
    partners: Integers,
    allowed: NDArray[np.bool_],
) -> bool:
    """Mark the pairs of leftover words that match in this stage, and tell whether there are any."""
    taken = np.zeros(len(reference), np.bool_)
    for j in partners:
        if j != UNMATCHED:
            taken[j] = True
    column = STEM if stage else WORD
    found = False
    for i in range(len(candidate)):
        for j in range(len(reference)):
            match = False
            if partners[i] == UNMATCHED and not taken[j]:
                if stage != _SYNONYM_STAGE:
                    match = candidate[i, column] == reference[j, column]
                elif (suspects[j] >> (i % FILTER_BITS)) & 1:
                    match = share_a_synset(candidate, i, reference, j, synsets)
            allowed[i, j] = match
            found |= match
    return found
