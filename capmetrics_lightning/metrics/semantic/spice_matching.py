"""Comparing the scene graph of a caption with that of its references."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from capmetrics_lightning.text.parsing.scene_graphs.graph import Proposition, is_among
from capmetrics_lightning.text.parsing.scene_graphs.word_lists import COLORS, NUMBERS, SIZES


def _attribute_in(listed: frozenset[str]) -> Callable[[Proposition], bool]:
    # As in the original, an attribute that has merged with a synonym, such as "big/large", is in no list.
    return lambda parts: len(parts) == 2 and len(parts[1].words) == 1 and parts[1].words[0] in listed


CATEGORIES: dict[str, Callable[[Proposition], bool]] = {
    "all": lambda parts: True,
    "object": lambda parts: len(parts) == 1,
    "attribute": lambda parts: len(parts) == 2,
    "relation": lambda parts: len(parts) == 3,
    "color": _attribute_in(COLORS),
    "count": _attribute_in(NUMBERS),
    "size": _attribute_in(SIZES),
}


class Tally(NamedTuple):
    """The statistics of one caption in one category. ``defined`` is 1 if ``f_score`` counts in the mean."""

    f_score: float
    defined: float
    matched: float
    in_caption: float
    in_references: float


@dataclass(frozen=True)
class GraphPair:
    """The tuples of a caption and those of its merged references."""

    caption: Sequence[Proposition]
    references: Sequence[Proposition]

    def tally(self, category: str) -> Tally:
        """Match the tuples of a category. One reference tuple may support several, so recall can pass 1."""
        caption, references = (list(filter(CATEGORIES[category], side)) for side in (self.caption, self.references))
        matched = sum(is_among(proposition, references) for proposition in caption)
        f_score = 2 * matched / (len(caption) + len(references)) if matched else 0.0
        return Tally(f_score, category == "all" or bool(references), matched, len(caption), len(references))

    def explanation(self) -> str:
        """Return one line each for the matched, unsupported and missed tuples."""
        supported = [(proposition, is_among(proposition, self.references)) for proposition in self.caption]
        lines = {
            "matched": (proposition for proposition, found in supported if found),
            "unsupported": (proposition for proposition, found in supported if not found),
            "missed": (proposition for proposition in self.references if not is_among(proposition, self.caption)),
        }
        return "\n".join(f"{kind}: {_listed(propositions)}" for kind, propositions in lines.items())


def _listed(propositions: Iterable[Proposition]) -> str:
    return " ".join(f"({', '.join(map(str, proposition))})" for proposition in propositions) or "none"
