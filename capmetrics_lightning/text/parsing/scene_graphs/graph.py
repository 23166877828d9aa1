"""Scene graphs in which words with a synset in common are one concept, as SPICE merges and matches them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

# (object,), (object, attribute) or (subject, relation, object).
SceneTuple = tuple[str, ...]
Synsets = Callable[[str], frozenset[int]]


@dataclass(frozen=True, slots=True)
class Concept:
    """Words that count as the same, in the order in which they were met, and all their synsets."""

    words: tuple[str, ...]
    synsets: frozenset[int]

    def __str__(self) -> str:
        return "/".join(self.words)

    def similarity(self, other: "Concept") -> float:
        """Return 1 for a shared word, and otherwise the Jaccard index of the synsets."""
        if any(word in other.words for word in self.words):
            return 1.0
        if self.synsets.isdisjoint(other.synsets):
            return 0.0
        return len(self.synsets & other.synsets) / len(self.synsets | other.synsets)

    def joined(self, other: "Concept") -> "Concept":
        words = tuple(dict.fromkeys(self.words + other.words))
        return self if words == self.words else Concept(words, self.synsets | other.synsets)


Proposition = tuple[Concept, ...]


def merge(tuples: Iterable[SceneTuple], synsets: Synsets) -> tuple[Proposition, ...]:
    """Feed tuples into one graph, in order, and return its objects, attributes and relations.

    The relation "be on" is "on". Where the original leaves a tie to the order of a hash table, the earliest
    concept wins.
    """
    objects: list[Concept] = []
    labels: dict[tuple[int, ...], list[Concept]] = {}

    def node(word: str) -> int:
        new = Concept((word,), synsets(word))
        if new in objects:
            return objects.index(new)
        similarities = [new.similarity(known) for known in objects]
        if not any(similarities):
            objects.append(new)
            return len(objects) - 1
        best = similarities.index(max(similarities))
        objects[best] = objects[best].joined(new)
        return best

    for words in tuples:
        ends = tuple(map(node, words[::2]))
        if len(words) == 1:
            continue
        text = words[1].removeprefix("be ") if len(words) == 3 else words[1]
        new, known = Concept((text,), synsets(text)), labels.setdefault(ends, [])
        similar = next((place for place, label in enumerate(known) if label.similarity(new)), None)
        if similar is None:
            known.append(new)
        else:
            known[similar] = known[similar].joined(new)

    propositions: list[Proposition] = [(concept,) for concept in objects]
    for (first, *second), known in labels.items():
        propositions += [(objects[first], label, *(objects[end] for end in second)) for label in known]
    return tuple(sorted(propositions, key=len))


def is_among(proposition: Proposition, others: Sequence[Proposition]) -> bool:
    """Whether one of ``others`` has the same size and is similar in each position."""
    size = len(proposition)
    return any(len(other) == size and all(map(Concept.similarity, proposition, other)) for other in others)
