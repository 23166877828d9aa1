"""METEOR 1.5's statistics of each candidate against its best reference."""

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.meteor.beam import align, new_workspace
from capmetrics_lightning.kernels.meteor.matches import (
    LENGTH,
    MATCH_COLUMNS,
    MATCHER,
    REFERENCE_LENGTH,
    REFERENCE_START,
    START,
    find_matches,
    link_paraphrases,
)
from capmetrics_lightning.kernels.meteor.sentences import IS_FUNCTION, Batch, Integers, Synsets
from capmetrics_lightning.kernels.meteor.synonyms import synonym_suspects
from capmetrics_lightning.text.lexicon.meteor.paraphrases import ParaphraseIndex

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
WEIGHTS = (1.0, 0.6, 0.8, 0.6)

# The jar's 23 columns, then the chunks that count: none where one chunk covers both sentences. Counts of words come in
# pairs, the candidate's and then the reference's. Those of matcher k lie 4 * k beyond CONTENT_MATCHES and
# FUNCTION_MATCHES.
WORDS, FUNCTION_WORDS, CONTENT_MATCHES, FUNCTION_MATCHES = 0, 2, 4, 6
CHUNKS, MATCHED_WORDS, COUNTED_CHUNKS, COLUMNS = 20, 21, 23, 24

# Far above the rounding error of a score, so that no reference is passed over that could win.
_BOUND_MARGIN = 1e-9


@compiled
def fill_statistics(
    batch: Batch, synsets: Synsets, index: ParaphraseIndex, statistics: Integers, first: int, step: int
) -> None:
    """Fill every ``step``-th row of ``statistics`` from ``first`` on."""
    offsets = batch.reference_offsets
    matches = np.empty((256, MATCH_COLUMNS), np.int64)
    row = np.empty(COLUMNS, np.int64)
    for sample in range(first, len(statistics), step):
        candidate = batch.candidates[batch.candidate_offsets[sample] : batch.candidate_offsets[sample + 1]]
        low, high = batch.sample_offsets[sample], batch.sample_offsets[sample + 1]
        references = batch.references[offsets[low] : offsets[high]]
        suspects = synonym_suspects(candidate, references, synsets)
        links, chains = link_paraphrases(candidate, references, index)
        longest = 0
        for number in range(low, high):
            longest = max(longest, offsets[number + 1] - offsets[number])
        space = new_workspace(len(candidate), longest)
        chosen = np.empty(longest, np.int64)
        weights = np.empty((2, max(len(candidate), longest)), np.float64)
        runs = np.empty((len(candidate) + 1, 2), np.int64)

        # The most promising reference is searched first, so that its score rules out most of the others.
        bounds = np.full(high - low, np.inf)
        for number in range(high - low if high - low > 1 else 0):
            start, stop = offsets[low + number] - offsets[low], offsets[low + number + 1] - offsets[low]
            reference = references[start:stop]
            count, matches = _all_matches(candidate, reference, suspects[start:stop], synsets, links, chains, matches)
            chunk = _longest_chunk(matches, count, runs)
            bounds[number] = _score_bound(candidate, reference, matches, count, chunk, weights) + _BOUND_MARGIN

        best, winner = -1.0, 0
        while True:
            number = 0
            for other in range(len(bounds)):
                if bounds[other] > bounds[number]:
                    number = other
            if bounds[number] < best:
                break
            bounds[number] = -np.inf
            start, stop = offsets[low + number] - offsets[low], offsets[low + number + 1] - offsets[low]
            reference = references[start:stop]
            count, matches = _all_matches(candidate, reference, suspects[start:stop], synsets, links, chains, matches)
            aligned, chunks = align(matches, count, len(candidate), len(reference), space, chosen)
            _count_words(candidate, reference, matches, chosen[:aligned], chunks, row)
            score = _score(row)
            # Of references that tie, Meteor keeps the first.
            if score > best or (score == best and number < winner):
                best, winner = score, number
                for column in range(COLUMNS):
                    statistics[sample, column] = row[column]


@compiled
def _all_matches(
    candidate: Integers,
    reference: Integers,
    suspects: Integers,
    synsets: Synsets,
    links: Integers,
    chains: Integers,
    matches: Integers,
) -> tuple[int, Integers]:
    """Return the number of matches, and ``matches`` or a longer array that holds them."""
    while True:
        count = find_matches(candidate, reference, suspects, synsets, links, chains, matches)
        if count >= 0:
            return count, matches
        matches = np.empty((4 * len(matches), MATCH_COLUMNS), np.int64)


@compiled
def _count_words(
    candidate: Integers, reference: Integers, matches: Integers, chosen: Integers, chunks: int, row: Integers
) -> None:
    for column in range(COLUMNS):
        row[column] = 0
    for side in range(2):
        words = reference if side else candidate
        start_column, length_column = (REFERENCE_START, REFERENCE_LENGTH) if side else (START, LENGTH)
        row[WORDS + side] = len(words)
        for word in range(len(words)):
            row[FUNCTION_WORDS + side] += words[word, IS_FUNCTION]
        for match in chosen:
            start, length = matches[match, start_column], matches[match, length_column]
            row[MATCHED_WORDS + side] += length
            for word in range(start, start + length):
                kind = FUNCTION_MATCHES if words[word, IS_FUNCTION] else CONTENT_MATCHES
                row[kind + 4 * matches[match, MATCHER] + side] += 1
    complete = chunks == 1 and row[MATCHED_WORDS] == len(candidate) and row[MATCHED_WORDS + 1] == len(reference)
    row[CHUNKS], row[COUNTED_CHUNKS] = chunks, 0 if complete else chunks


@compiled
def _score(row: Integers) -> float:
    if row[MATCHED_WORDS] == 0:
        return 0.0
    fragmentation = row[COUNTED_CHUNKS] / ((row[MATCHED_WORDS] + row[MATCHED_WORDS + 1]) / 2)
    return _combine(_matched_share(row, 0), _matched_share(row, 1), fragmentation)


@compiled
def _matched_share(row: Integers, side: int) -> float:
    """Precision or recall, added up in Meteor's order, since the last bit decides between references that tie."""
    matched = 0.0
    for matcher in range(4):
        matched += row[CONTENT_MATCHES + 4 * matcher + side] * WEIGHTS[matcher] * DELTA
    for matcher in range(4):
        matched += row[FUNCTION_MATCHES + 4 * matcher + side] * WEIGHTS[matcher] * (1 - DELTA)
    function_words = row[FUNCTION_WORDS + side]
    return float(matched / (DELTA * (row[WORDS + side] - function_words) + (1 - DELTA) * function_words))


@compiled
def _combine(precision: float, recall: float, fragmentation: float) -> float:
    return float(1 / ((1 - ALPHA) / precision + ALPHA / recall) * (1 - GAMMA * fragmentation**BETA))


@compiled
def _longest_chunk(matches: Integers, count: int, runs: Integers) -> int:
    """Return a bound on the words, of both sides together, that one chunk can have."""
    # By place in the candidate: the longest run that may go on there, and its end in the reference.
    for place in range(len(runs)):
        runs[place, 0], runs[place, 1] = 0, -1
    longest = 0
    for match in range(count):
        i, length = matches[match, START], matches[match, LENGTH]
        j, reference_length = matches[match, REFERENCE_START], matches[match, REFERENCE_LENGTH]
        run = length + reference_length + (runs[i, 0] if runs[i, 1] >= j else 0)
        end = i + length
        runs[end, 0] = max(run, runs[end, 0] if runs[end, 1] >= j else 0)
        runs[end, 1] = max(j + reference_length, runs[end, 1])
        longest = max(longest, run)
    return longest


@compiled
def _score_bound(
    candidate: Integers, reference: Integers, matches: Integers, count: int, chunk: int, weights: NDArray[np.float64]
) -> float:
    """Return the score if each word got its best match in a chunk of that size. Most references then need no search."""
    if count == 0:
        return 0.0
    precision = recall = 0.0
    matched_words = 0
    for side in range(2):
        words = reference if side else candidate
        start_column, length_column = (REFERENCE_START, REFERENCE_LENGTH) if side else (START, LENGTH)
        for word in range(len(words)):
            weights[side, word] = 0.0
        for match in range(count):
            start = matches[match, start_column]
            for word in range(start, start + matches[match, length_column]):
                weights[side, word] = max(weights[side, word], WEIGHTS[matches[match, MATCHER]])
        matched = total = 0.0
        for word in range(len(words)):
            worth = 1 - DELTA if words[word, IS_FUNCTION] else DELTA
            matched += worth * weights[side, word]
            total += worth
            matched_words += weights[side, word] > 0
        precision, recall = recall, matched / total
    may_be_complete = matched_words == len(candidate) + len(reference)
    return _combine(precision, recall, 0.0 if may_be_complete else 2 / min(matched_words, chunk))
