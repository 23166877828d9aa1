"""The arithmetic of DetailScore: the clauses of one caption against those of its references."""

import math
from collections.abc import Sequence, Sized
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.semantic import detail_findings as found_in
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.text.parsing.claims.checking import Cosine, Evidence, actions_of
from capmetrics_lightning.text.parsing.claims.clauses import Clause, listed_shares
from capmetrics_lightning.text.parsing.claims.wording import joints

# Between these cosines, a match of words or of clauses rises from none to a whole one.
_WORD_COSINES = (0.25, 0.75)
_CLAUSE_COSINES = (0.2, 0.9)
# Any word is a little like some word of the references, and should not count as new for that.
_WEAK_MATCH = 0.5
_WORTH_OF_NEUTRAL = 0.6
_KEPT_AFTER_A_CONTRADICTION = 0.6
_KEPT_AFTER_A_HEDGE = 0.95
_KEPT_AFTER_A_BROKEN_JOINT = 0.8
_WEIGHT_OF_A_REPETITION = 0.5
_SAME_EVENT = 0.6
_SURE = 0.9
_SAME_MATTER = 0.65
_SAME_SENSE = 0.8
_SUPPORTED = 0.7
_COVERED = 0.55


class EncodedClause(NamedTuple):
    """A clause, its unit vector, and the unit vectors in context of its content words, which weigh ``weights``."""

    clause: Clause
    vector: Floats
    words: Floats
    weights: Floats


class Comparison(NamedTuple):
    """What a clip's own references say of a caption, before chance is taken out.

    Attributes:
        order: NaN where no two events can be compared.
        earned: What each statement adds to precision.
        credit: How much each statement counts in what it covers.
    """

    precision: float
    recall: float
    contradicted: float
    order: float
    findings: Sequence[Finding]
    earned: Floats
    credit: Floats


class Matching:
    """A caption of which some clause has content words, and references of which every clause has."""

    def __init__(self, caption: Sequence[EncodedClause], references: Sequence[Sequence[EncodedClause]]) -> None:
        self._own, self._theirs = caption, list(chain(*references))
        self._of_reference = _slices(references)
        self._cosines = np.stack([own.vector for own in caption]) @ np.stack([other.vector for other in self._theirs]).T
        self._nearest = [self._theirs[column].clause for column in self._cosines.argmax(1)]

    def questions(self) -> list[tuple[str, str]]:
        """Return, for each clause of the caption, the nearest one of the references and itself."""
        return [(other.sentence, own.clause.sentence) for other, own in zip(self._nearest, self._own, strict=True)]

    def compare(self, inferences: Sequence[Inference], cosine: Cosine) -> Comparison:
        """Score the caption, given the answers to ``questions`` and a way to compare the terms of claims."""
        own_words, their_words = (np.concatenate([part.words for part in side]) for side in (self._own, self._theirs))
        matches = _ramp(own_words @ their_words.T, _WORD_COSINES)
        by_clause = [matches[rows] for rows in _slices([own.weights for own in self._own])]
        evidence = Evidence([other.clause.statement for other in self._theirs], cosine)
        conflicts = self._conflicts(evidence)
        against = [self._contradiction(row, conflicts[row], inferences[row], evidence) for row in range(len(conflicts))]
        is_hedged, broken = self._wording()
        is_repeated = self._repetitions()
        listed = self._listed()
        credit = _KEPT_AFTER_A_HEDGE**is_hedged * _KEPT_AFTER_A_BROKEN_JOINT**broken * (1 - listed)
        # The classifier's own verdict is in the support already.
        credit *= [_KEPT_AFTER_A_CONTRADICTION if columns else 1 for columns in conflicts]
        faults = {
            ("unsupported", "repetition", found_in.REPEATED): is_repeated,
            ("unsupported", "speculation", found_in.HEDGED): is_hedged,
            ("broken", "", ""): broken + listed,
        }
        support = np.array(list(map(_support, self._own, by_clause, inferences))) * credit
        credit *= _WEIGHT_OF_A_REPETITION**is_repeated * [len(matches) > 0 for matches in by_clause]
        coverage, earned = (
            self._coverage(by_clause, credit),
            self._earned(support, self._novelty(by_clause), is_repeated),
        )
        own, theirs = ([one.clause for one in side] for side in (self._own, self._theirs))
        statements = zip(own, by_clause, self._nearest, against, support >= _SUPPORTED, strict=True)
        verdicts = [
            one
            for row, (clause, of_words, nearest, rival, is_supported) in enumerate(statements)
            for one in found_in.of_statement(clause, row, of_words.max(1), nearest, rival, is_supported, evidence)
        ]
        best, caption = matches.max(0), Evidence([clause.statement for clause in own], cosine)
        by_event = [best[part] for part in _slices([other.weights for other in self._theirs])]
        findings = [
            *verdicts,
            *found_in.missed(theirs, by_event, (coverage >= _COVERED).tolist(), caption, verdicts),
            *found_in.misplaced(own, theirs, self._cosines, self._of_reference),
            *(
                Finding(verdict, kind, self._own[row].clause.written, note=note, position=row)
                for (verdict, kind, note), marks in faults.items()
                for row in np.flatnonzero(marks).tolist()
            ),
        ]
        return Comparison(
            min(1.0, float(earned.sum())),
            float(np.mean([coverage[part].mean() for part in self._of_reference])),
            sum(other is not None for other in against) / len(against),
            self._order(coverage),
            findings,
            earned,
            credit,
        )

    def _conflicts(self, evidence: Evidence) -> list[list[int]]:
        """Return, for each clause of the caption, those with other roles, colours or numbers, or with a denial."""
        stated = {other.clause.words for other in self._theirs}
        found = []
        for own in self._own:
            # In a story, the same thing may be so at one time and otherwise at another.
            claims = () if own.clause.words in stated else own.clause.statement.claims
            rivals = set(filter(None, map(evidence.against, claims)))
            columns = enumerate(self._theirs) if rivals else ()
            found.append([column for column, other in columns if rivals.intersection(other.clause.statement.claims)])
        return found

    def _contradiction(self, row: int, conflicts: list[int], inference: Inference, evidence: Evidence) -> Clause | None:
        """Return a clause that tells the same event otherwise.

        A conflict alone may be about another person or moment. So may the classifier's verdict: it finds that any two
        different events contradict each other.
        """
        own, cosines = self._own[row].clause, self._cosines[row]
        if "another" in own.words:
            return None
        nearest, is_sure = self._nearest[row], inference.contradiction >= _SURE
        for column in sorted(conflicts, key=lambda column: -cosines[column]):
            other = self._theirs[column].clause
            # A mere description is not much like the event in which the references give it.
            is_alike = cosines[column] >= _SAME_EVENT or (
                is_sure and other is nearest and not actions_of(own.statement)
            )
            if is_alike and evidence.share_an_action(own.statement, other.statement):
                return other
        # A subject that is taken over from an earlier clause has been marked there.
        is_other_person = (
            is_sure and own.has_own_subject and evidence.has_other_person(own.statement, nearest.statement)
        )
        return nearest if is_other_person else None

    def _wording(self) -> NDArray[np.int64]:
        """Return whether each clause is hedged, and its broken joints, as two rows.

        What a reference does too is no fault: a data set may have a grammar of its own.
        """
        theirs = [other.clause for other in self._theirs]
        guesses = {other.words for other in theirs if other.is_hedged}
        usual = {joint for other in theirs for joint in (*other.statement.suspect, *joints(other.words))}
        rows = []
        for clause, *_ in self._own:
            broken = sum(joint not in usual for joint in clause.statement.suspect)
            rows.append([clause.is_hedged and clause.words not in guesses, broken])
        return np.array(rows, dtype=np.int64).T

    def _repetitions(self) -> NDArray[np.bool_]:
        """Mark the clauses that tell an event of the references once more, in the same words or in others."""
        vectors, nearest = np.stack([own.vector for own in self._own]), self._cosines.argmax(1)
        # If either of two clauses tells the event well, a looser likeness will do.
        tells_well = self._cosines.max(1) >= _SAME_SENSE
        needed = np.where(tells_well[:, None] | tells_well, _SAME_MATTER, _SAME_SENSE)
        is_alike = (vectors @ vectors.T >= needed) & (nearest[:, None] == nearest)
        return np.asarray(np.tril(is_alike, -1).any(1))

    def _listed(self) -> Floats:
        """Return the share of each clause that lists keywords, unless the references say just that or are lists."""
        theirs = [other.clause for other in self._theirs]
        if np.mean([np.mean(listed_shares(theirs[part])) for part in self._of_reference]) > 0.5:
            return np.zeros(len(self._own))
        is_stated = [premise == hypothesis for premise, hypothesis in self.questions()]
        return np.where(is_stated, 0, listed_shares([own.clause for own in self._own]))

    def _novelty(self, by_clause: Sequence[Floats]) -> Floats:
        """Return the share of each clause's matches that no earlier word has made with the same word."""
        lemmas = [lemma for other in self._theirs for lemma in other.clause.content]
        best = dict.fromkeys(lemmas, 0.0)
        shares = []
        for own, matches in zip(self._own, by_clause, strict=True):
            found, gains = matches.max(1), []
            for match, column in zip(found, matches.argmax(1), strict=True):
                gains.append(max(0, match - best[lemmas[column]]))
                best[lemmas[column]] += gains[-1]
            whole = max(own.weights @ found, _WEAK_MATCH * own.weights.sum())
            shares.append(own.weights @ gains / whole if whole else 0)
        return np.array(shares, dtype=np.float64)

    def _earned(self, support: Floats, novelty: Floats, is_repeated: NDArray[np.bool_]) -> Floats:
        """Return each clause's part of precision. What is said again earns nothing again, but its faults count."""
        sizes = np.array([own.weights.sum() for own in self._own])
        # A clause that says nothing weighs as much as one word.
        sizes[sizes == 0] = np.concatenate([own.weights for own in self._own]).mean()
        earned: Floats = sizes * support * novelty * ~is_repeated
        lost = sizes @ ((1 - support) * _WEIGHT_OF_A_REPETITION**is_repeated)
        return earned / (earned.sum() + lost) if earned.any() else earned

    def _coverage(self, by_clause: Sequence[Floats], credit: Floats) -> Floats:
        """Return how well each clause of the references is told: its words anywhere, and its sense in one clause."""
        found = np.max([share * part.max(0, initial=0) for share, part in zip(credit, by_clause, strict=True)], axis=0)
        weights = [other.weights for other in self._theirs]
        words = [np.average(found[part], weights=own) for own, part in zip(weights, _slices(weights), strict=True)]
        coverage: Floats = np.sqrt(words * (clause_matches(self._cosines) * credit[:, None]).max(0))
        return coverage

    def _order(self, coverage: Floats) -> float:
        """Return the share of pairs of covered events that are told in order, as a mean over the references."""
        shares = []
        for part in self._of_reference:
            cosines = self._cosines[:, part][:, coverage[part] >= _COVERED].round(6)
            places = cosines.argmax(0)
            # An event that is told twice in the same words has no one place.
            places = places[(cosines == cosines.max(0)).sum(0) == 1]
            steps = np.triu(places[None, :] - places[:, None])
            shares += [(steps > 0).sum() / (steps != 0).sum()] if steps.any() else []
        return float(np.mean(shares)) if shares else math.nan


def _support(own: EncodedClause, matches: Floats, inference: Inference) -> float:
    """Return the mean of how well the words match and how far the nearest clause entails this one."""
    if not len(matches):
        return 0.0
    # The classifier is nearly always sure, and square roots bring out its doubts.
    shares = (inference.entailment, inference.contradiction, 1 - inference.entailment - inference.contradiction)
    entailed, contradicted, neutral = (math.sqrt(max(share, 0)) for share in shares)
    agreement = (entailed + _WORTH_OF_NEUTRAL * neutral) / (entailed + contradicted + neutral)
    return (float(np.average(matches.max(1), weights=own.weights)) + agreement) / 2


def clause_matches(cosines: NDArray[Any]) -> Floats:
    return _ramp(cosines, _CLAUSE_COSINES)


def _ramp(cosines: Floats, bounds: tuple[float, float]) -> Floats:
    return np.clip((cosines - bounds[0]) / (bounds[1] - bounds[0]), 0, 1)


def _slices(parts: Sequence[Sized]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise([0, *np.cumsum(list(map(len, parts))).tolist()])]
