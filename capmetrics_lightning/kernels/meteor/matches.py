"""METEOR 1.5's four matchers. Throughout, i is a position in the candidate and j one in a reference."""

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.meteor.sentences import FIRST_PHRASE, NO_PHRASE, STEM, WORD, Integers, Synsets
from capmetrics_lightning.kernels.meteor.synonyms import FILTER_BITS, share_a_synset
from capmetrics_lightning.text.lexicon.meteor.paraphrases import ParaphraseIndex

EXACT, STEMMED, SYNONYM, PARAPHRASE = range(4)

# The columns of a match. The last two put paraphrase matches in order.
START, LENGTH, REFERENCE_START, REFERENCE_LENGTH, MATCHER, _MAJOR, _MINOR, MATCH_COLUMNS = range(8)

# The columns of a link, which says that a phrase of the references paraphrases one of the candidate.
_PHRASE, _LINK_START, _LINK_LENGTH, _PLACE, _NEXT, _LINK_COLUMNS = range(6)
_NO_LINK = -1
LINK_CHAINS = 1 << 10
_PRESENCE_SLOTS = 1 << 15
_FIRST_ROOM = 4096


@compiled
def link_paraphrases(candidate: Integers, references: Integers, index: ParaphraseIndex) -> tuple[Integers, Integers]:
    """Find the paraphrases of a candidate's phrases that may occur in its references, in one pass for them all.

    Returns:
        The links, and for each value of ``phrase % LINK_CHAINS`` the first of a chain of links.
    """
    offsets, partners, places = index.offsets, index.partners, index.places
    present = np.zeros(_PRESENCE_SLOTS, np.bool_)
    for j in range(len(references)):
        for column in range(np.uint64(FIRST_PHRASE), np.uint64(references.shape[1])):
            present[references[j, column] & (_PRESENCE_SLOTS - 1)] = True

    # A common word has thousands of paraphrases, of which few are present. They are sifted without a branch.
    found, count = np.empty(_FIRST_ROOM, np.int64), 0
    stops = np.empty((len(candidate), index.longest), np.int64)
    for i in range(len(candidate) - 1, -1, -1):
        for extra in range(index.longest):
            phrase = candidate[i, FIRST_PHRASE + extra]
            if phrase != NO_PHRASE:
                room = count + offsets[phrase + 1] - offsets[phrase]
                if room > len(found):
                    found = np.concatenate((found[:count], np.empty(room, np.int64)))
                count = _sift(partners, offsets[phrase], offsets[phrase + 1], present, found, count)
            stops[i, extra] = count

    links = np.empty((count, _LINK_COLUMNS), np.int64)
    chains = np.full(LINK_CHAINS, _NO_LINK, np.int64)
    first = 0
    for i in range(len(candidate) - 1, -1, -1):
        for extra in range(index.longest):
            for link in range(first, stops[i, extra]):
                partner = partners[found[link]]
                links[link, _PHRASE], links[link, _PLACE] = partner, places[found[link]]
                links[link, _LINK_START], links[link, _LINK_LENGTH] = i, extra + 1
                links[link, _NEXT] = chains[partner & (LINK_CHAINS - 1)]
                chains[partner & (LINK_CHAINS - 1)] = link
            first = stops[i, extra]
    return links, chains


@compiled
def _sift(partners: Integers, start: int, stop: int, present: NDArray[np.bool_], found: Integers, count: int) -> int:
    """Add the pairs whose partner is present to the ``count`` in ``found``, and return how many it then holds."""
    # Unsigned positions spare numba its test for an index from the end.
    filled = np.uint64(count)
    for pair in range(np.uint64(start), np.uint64(stop)):
        found[filled] = pair
        filled += np.uint64(present[np.uint64(partners[pair] & (_PRESENCE_SLOTS - 1))])
    return int(np.int64(filled))


@compiled
def find_matches(
    candidate: Integers,
    reference: Integers,
    suspects: Integers,
    synsets: Synsets,
    links: Integers,
    chains: Integers,
    matches: Integers,
) -> int:
    """Write the matches in Meteor's order, duplicates included, since the search depends on both.

    Returns:
        The number of matches, or -1 if ``matches`` is too short.
    """
    identical = len(candidate) == len(reference)
    for i in range(min(len(candidate), len(reference))):
        identical &= bool(candidate[i, WORD] == reference[i, WORD])

    # Most words of a reference have no equal in the candidate, which a bit for each hash shows without a search.
    words = stems = 0
    for i in range(len(candidate)):
        words |= 1 << (candidate[i, WORD] & 63)
        stems |= 1 << (candidate[i, STEM] & 63)

    count = 0
    for j in range(len(reference)):
        if count + 2 * len(candidate) > len(matches):
            return -1
        word, stem, suspect, first = reference[j, WORD], reference[j, STEM], suspects[j], count
        for i in range(len(candidate) if (words >> (word & 63)) & 1 else 0):
            if candidate[i, WORD] == word:
                matches[count, START], matches[count, MATCHER] = i, EXACT
                count += 1
        if not identical:
            for i in range(len(candidate) if (stems >> (stem & 63)) & 1 else 0):
                if candidate[i, STEM] == stem and candidate[i, WORD] != word:
                    matches[count, START], matches[count, MATCHER] = i, STEMMED
                    count += 1
            for i in range(len(candidate) if suspect else 0):
                if (suspect >> (i & (FILTER_BITS - 1))) & 1 and candidate[i, WORD] != word:  # noqa: SIM102
                    if share_a_synset(candidate, i, reference, j, synsets):
                        matches[count, START], matches[count, MATCHER] = i, SYNONYM
                        count += 1
        for match in range(first, count):
            matches[match, LENGTH], matches[match, REFERENCE_START], matches[match, REFERENCE_LENGTH] = 1, j, 1
        # Few words start a phrase that is linked, which shows without a branch, since _NO_LINK has every bit set.
        heads = _NO_LINK
        for column in range(np.uint64(FIRST_PHRASE), np.uint64(reference.shape[1])):
            heads &= chains[reference[j, column] & (LINK_CHAINS - 1)]
        if identical or heads == _NO_LINK:
            continue

        first = count
        for extra in range(reference.shape[1] - FIRST_PHRASE):
            phrase = reference[j, FIRST_PHRASE + extra]
            link = _NO_LINK if phrase == NO_PHRASE else chains[phrase & (LINK_CHAINS - 1)]
            while link != _NO_LINK:
                if links[link, _PHRASE] == phrase:
                    if count == len(matches):
                        return -1
                    start, length, place = links[link, _LINK_START], links[link, _LINK_LENGTH], links[link, _PLACE]
                    matches[count, START], matches[count, LENGTH], matches[count, MATCHER] = start, length, PARAPHRASE
                    matches[count, REFERENCE_START], matches[count, REFERENCE_LENGTH] = j, extra + 1
                    # Meteor first looks up the reference's phrases as first phrases of pairs, then the candidate's.
                    if place & 1:
                        matches[count, _MAJOR], matches[count, _MINOR] = (extra << 31) + place, start
                    else:
                        matches[count, _MAJOR], matches[count, _MINOR] = (1 << 62) + (start << 31) + length, place
                    count += 1
                link = links[link, _NEXT]
        if count - first > 1:
            _sort_matches(matches, first, count)
    return count


@compiled
def _sort_matches(matches: Integers, first: int, stop: int) -> None:
    """Shell's sort, which needs no memory for the usual handful and stays quick for thousands."""
    gap = 1
    while 9 * gap < stop - first:
        gap = 3 * gap + 1
    while gap:
        for last in range(first + gap, stop):
            for later in range(last, first + gap - 1, -gap):
                earlier = later - gap
                if (matches[earlier, _MAJOR], matches[earlier, _MINOR]) <= (
                    matches[later, _MAJOR],
                    matches[later, _MINOR],
                ):
                    break
                for column in range(MATCH_COLUMNS):
                    matches[earlier, column], matches[later, column] = matches[later, column], matches[earlier, column]
        gap //= 3
