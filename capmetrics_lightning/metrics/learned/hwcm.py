"""The head-word chain metric of Liu and Gildea (2005), in the form that LCEval uses."""

from collections import Counter
from collections.abc import Sequence

Chains = list[Counter[tuple[str, ...]]]


def headword_chains(labels: Sequence[str], heads: Sequence[int], longest: int) -> Chains:
    """Count the labels along each downward path of 1 to ``longest`` words in a dependency tree.

    Args:
        labels: One for each word, such as its lemma.
        heads: The position of each word's head. A root is its own head, or has one beyond the last word.
        longest: The most words in a chain.
    """
    chains: Chains = [Counter() for _ in range(longest)]
    # Each path is found once, by climbing from its lowest word.
    for word in range(len(labels)):
        chain: tuple[str, ...] = ()
        for of_this_length in chains:
            chain = (labels[word], *chain)
            of_this_length[chain] += 1
            if heads[word] == word or heads[word] >= len(labels):
                break
            word = heads[word]
    return chains


def hwcm(candidate: Chains, references: Sequence[Chains]) -> list[float]:
    """Return HWCM-1, HWCM-2 and so on, each against the reference that suits it best.

    HWCM-n is the mean, over the lengths up to n, of the share of a reference's chains that the candidate has. A length
    of which the reference has no chain counts as 0.

    Example:
        >>> dog, cat = (headword_chains(["the", noun, "runs"], [1, 2, 2], 2) for noun in ("dog", "cat"))
        >>> [round(score, 3) for score in hwcm(dog, [cat])]
        [0.667, 0.333]
    """
    shares = [
        [(ours & theirs).total() / max(1, theirs.total()) for ours, theirs in zip(candidate, reference, strict=True)]
        for reference in references
    ]
    return [max(sum(row[:length]) / length for row in shares) for length in range(1, len(candidate) + 1)]
