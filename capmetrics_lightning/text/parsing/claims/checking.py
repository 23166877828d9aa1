"""Holding a caption's claims against those of its references."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from capmetrics_lightning.text.parsing.claims.reading import Claim
from capmetrics_lightning.text.parsing.claims.statement import Statement
from capmetrics_lightning.text.parsing.claims.word_lists import (
    COLOR_FAMILIES,
    COUNTS,
    EMPTY_WORDS,
    MUTUAL_VERBS,
    ONE_WAY_PREPOSITIONS,
    PEOPLE_GROUPS,
)

# The cosine between the vectors of two terms.
Cosine = Callable[[str, str], float]

_SAME = 0.7
_RELATED = 0.5
_ROLE_MARGIN = 0.4
_SAME_PERSON = 0.85
_FAR_MORE = 4


@dataclass(frozen=True)
class Verdicts:
    """A caption's claims by what the references say of them. A contradicted one comes with the claim against it.

    So does a doubted one, whose roles seem swapped though no reference states the very opposite. ``unnamed`` are
    the terms of its claims that no reference has.
    """

    supported: list[Claim]
    contradicted: list[tuple[Claim, Claim]]
    doubted: list[tuple[Claim, Claim]]
    unsupported: list[Claim]
    omitted: list[Claim]
    unnamed: set[str]


class Evidence:
    """The references of one clip, and a way to compare their terms with each other and with a caption's."""

    def __init__(self, references: Sequence[Statement], cosine: Cosine) -> None:
        self._references = references
        self._cosine = cosine
        self._claims = [claim for reference in references for claim in reference.claims]
        self._terms = {term for reference in references for term in reference.terms}
        self._named_in: dict[str, set[int]] = {}

    def check_claims(self, caption: Statement) -> Verdicts:
        unnamed = {term for claim in caption.claims for term in claim.terms if not self.names(term)}
        verdicts = Verdicts([], [], [], [], self._omitted(caption), unnamed)
        for claim in caption.claims:
            if against := self.against(claim):
                verdicts.contradicted.append((claim, against))
            elif self._is_supported(claim):
                verdicts.supported.append(claim)
            elif against := self._other_actor(claim):
                verdicts.doubted.append((claim, against))
            else:
                verdicts.unsupported.append(claim)
        return verdicts

    def against(self, claim: Claim) -> Claim | None:
        """Return a claim of the references that contradicts this one, if there is any."""
        return self._denial(claim) or self._other_value(claim) or self._other_roles(claim)

    def names(self, term: str) -> bool:
        """Whether any reference has the term, or one that means the same."""
        # The word "color" is near to every colour, and names none.
        if term in COLOR_FAMILIES:
            return any(self._same(term, other) for other in self._terms if other in COLOR_FAMILIES)
        return term in self._terms or bool(self._naming(term))

    def share_an_action(self, statement: Statement, other: Statement) -> bool:
        """Whether two statements have an action in common, or the first has none that could differ."""
        own, theirs = ([claim.predicate for claim in actions_of(one)] for one in (statement, other))
        return not own or any(self._likeness(first, second) >= _RELATED for first in own for second in theirs)

    def has_other_person(self, statement: Statement, other: Statement) -> bool:
        """Whether a statement gives the other's action to a kind of person that no reference has, such as a man."""
        return any(
            (claim.predicate, claim.link) == (rival.predicate, rival.link)
            and {claim.subject, rival.subject} <= PEOPLE_GROUPS.keys()
            and (claim.object == rival.object or self._same(claim.object, rival.object))
            and not self._naming(claim.subject)
            for claim in actions_of(statement)
            for rival in actions_of(other)
        )

    def _likeness(self, first: str, second: str) -> float:
        if not (first and second):
            return 0.0
        if first == second:
            return 1.0
        if first in PEOPLE_GROUPS and second in PEOPLE_GROUPS:
            return _SAME_PERSON if PEOPLE_GROUPS[first] & PEOPLE_GROUPS[second] else _SAME_PERSON / 2
        return self._cosine(first, second)

    def _same(self, first: str, second: str) -> bool:
        if first in COLOR_FAMILIES and second in COLOR_FAMILIES:
            return bool(COLOR_FAMILIES[first] & COLOR_FAMILIES[second])
        if first in COUNTS and second in COUNTS:
            return COUNTS[first] == COUNTS[second]
        return self._likeness(first, second) >= _SAME

    def _mentions(self, statement: Statement, term: str) -> bool:
        return any(self._same(term, other) for other in statement.terms)

    def _says_alike(self, claim: Claim, other: Claim) -> bool:
        """Whether two claims are about the same, be it denied or not. A part that one leaves out does not count."""
        parts = zip((claim.subject, claim.predicate), (other.subject, other.predicate), strict=True)
        return claim.kind == other.kind and all(self._same(*pair) for pair in parts if all(pair))

    def _is_supported(self, claim: Claim) -> bool:
        naming = set(range(len(self._references))).intersection(*map(self._naming, claim.terms))
        # Where a phrase hangs is what the parser gets wrong most often, so for a place the words are enough.
        if claim.kind in ("thing", "place") and not claim.denied:
            return bool(naming)
        theirs = (other for number in naming for other in self._references[number].claims)
        return any(other.denied == claim.denied and self._says_alike(claim, other) for other in theirs)

    def _denial(self, claim: Claim) -> Claim | None:
        if not (claim.denied or any(other.denied for other in self._claims)):
            return None
        alike = [other for other in self._claims if self._says_alike(claim, other)]
        alike = [other for other in alike if not claim.object or self._same(claim.object, other.object)]
        return None if any(other.denied == claim.denied for other in alike) else next(iter(alike), None)

    def _other_value(self, claim: Claim) -> Claim | None:
        """Find another colour or number for the same thing, where no reference has the caption's anywhere."""
        if claim.kind not in ("color", "count") or claim.denied:
            return None
        # "One man sings while another plays" counts nobody.
        if COUNTS.get(claim.predicate) == 1:
            return None
        if self.names(claim.predicate):
            return None
        rivals = (other for other in self._claims if other.kind == claim.kind and not other.denied)
        rivals = (other for other in rivals if COUNTS.get(other.predicate) != 1)
        return next((other for other in rivals if self._same(claim.subject, other.subject)), None)

    def _other_roles(self, claim: Claim) -> Claim | None:
        """Find the action the other way round, where the references have it so more often than the caption's way."""
        if not (_is_one_way(claim) and claim.subject and claim.object) or self._same(claim.subject, claim.object):
            return None
        forward, backward = 0, []
        for other in self._claims:
            if _is_one_way(other) and self._likeness(claim.predicate, other.predicate) >= _RELATED:
                kept = self._likeness(claim.subject, other.subject), self._likeness(claim.object, other.object)
                crossed = self._likeness(claim.subject, other.object), self._likeness(claim.object, other.subject)
                if max(kept) >= _SAME and sum(kept) >= sum(crossed) + _ROLE_MARGIN:
                    forward += 1
                elif min(crossed) >= _RELATED and sum(crossed) >= sum(kept) + _ROLE_MARGIN:
                    backward.append((sum(crossed), other))
        return max(backward, key=lambda vote: round(vote[0], 2))[1] if len(backward) > forward else None

    def _other_actor(self, claim: Claim) -> Claim | None:
        """Find the caption's object acting, where the references have it act far more often than the subject."""
        if not (_is_one_way(claim) and claim.subject and claim.object) or self._same(claim.subject, claim.object):
            return None
        actions = [other for other in self._claims if other.kind == "action"]
        of_object = [other for other in actions if self._same(claim.object, other.subject)]
        of_subject = [other for other in actions if self._same(claim.subject, other.subject)]
        if len(of_object) <= _FAR_MORE * len(of_subject):
            return None
        return max(of_object, key=lambda other: round(self._likeness(claim.predicate, other.predicate), 2))

    def _omitted(self, caption: Statement) -> list[Claim]:
        omitted: dict[str, Claim] = {}
        for term, claim in self._named_by_most.items():
            if not (self._mentions(caption, term) or any(self._same(term, listed) for listed in omitted)):
                omitted[term] = claim
        return list(omitted.values())

    @cached_property
    def _named_by_most(self) -> dict[str, Claim]:
        """The things and actions that more than half of the references name, each with its commonest claim."""
        counts = Counter(claim for claim in self._claims if claim.kind in ("thing", "action") and not claim.denied)
        commonest: dict[str, Claim] = {}
        for claim, _ in counts.most_common():
            commonest.setdefault(claim.predicate or claim.subject, claim)
        return {term: claim for term, claim in commonest.items() if 2 * len(self._naming(term)) > len(self._references)}

    def _naming(self, term: str) -> set[int]:
        """Return the numbers of the references that mention a term."""
        if term not in self._named_in:
            alike = {other for other in self._terms if self._same(term, other)}
            self._named_in[term] = {
                number for number, text in enumerate(self._references) if not alike.isdisjoint(text.terms)
            }
        return self._named_in[term]


def actions_of(statement: Statement) -> list[Claim]:
    """Return what is done in a statement, apart from verbs such as "show" that only frame it."""
    return [claim for claim in statement.claims if claim.kind == "action" and claim.predicate not in EMPTY_WORDS]


def _is_one_way(claim: Claim) -> bool:
    is_directed = not claim.link or claim.link in ONE_WAY_PREPOSITIONS
    return claim.kind == "action" and is_directed and claim.predicate not in MUTUAL_VERBS and not claim.denied
