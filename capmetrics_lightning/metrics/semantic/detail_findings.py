"""DetailScore's findings: of which kinds a statement's errors are, and the lines that people read."""

import json
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.text.parsing.claims.checking import Evidence, actions_of
from capmetrics_lightning.text.parsing.claims.clauses import Clause
from capmetrics_lightning.text.parsing.claims.kinds import kind_of, kind_of_conflict, tells_of_camera, word_of
from capmetrics_lightning.text.parsing.claims.word_lists import COLOR_FAMILIES

# The notes of findings that add to the verdict on a whole statement.
IN_PART, OUT_OF_ORDER, REPEATED, HEDGED = "in part", "out of order", "repeated", "hedged"
# A word whose vector in context is this near to one of the other side's is there in other words.
_IN_OTHER_WORDS = 0.8
# For order, two clauses are one event from this cosine on, if no other comes within the margin.
_SAME_EVENT, _CLEARLY_NEARER = 0.7, 0.05

Errors = dict[str, tuple[str, ...]]


def lacking(clause: Clause, matches: Floats, other_side: Evidence) -> Errors:
    """Return, by kind, what a clause has that the other side lacks. ``matches`` are those of its content words."""
    matched = {lemma for lemma, match in zip(clause.content, matches, strict=True) if match >= _IN_OTHER_WORDS}
    errors: dict[str, list[str]] = {}
    for claim in clause.statement.claims:
        word, kind = word_of(claim), kind_of(claim)
        # All colours are near each other, and so are all numbers.
        is_matched = word in matched and kind not in ("colour", "count")
        if word not in clause.content or claim.denied or is_matched or other_side.names(word):
            continue
        # The colour of an invented thing is no second error.
        if kind in ("object", "action") or claim.subject in matched or other_side.names(claim.subject):
            errors.setdefault(kind, []).append(word)
    # The parser loses the colour of "a black t shirt" or "a man in black".
    claimed = {word_of(claim) for claim in clause.statement.claims}
    for word in clause.content:
        if word in COLOR_FAMILIES and word not in claimed and not other_side.names(word):
            errors.setdefault("colour", []).append(word)
    return {kind: tuple(dict.fromkeys(words)) for kind, words in errors.items()}


def error_findings(verdict: str, clause: Clause, evidence: str, errors: Errors, position: int) -> Iterator[Finding]:
    """Yield a finding for each kind of error in a statement that is unsupported or missed as a whole."""
    errors = errors | ({"camera": ()} if tells_of_camera(clause.written) else {})
    for kind, words in (errors or {"other": ()}).items():
        yield Finding(verdict, kind, clause.written, evidence, words, position=position)


def of_statement(
    clause: Clause,
    row: int,
    matches: Floats,
    nearest: Clause,
    rival: Clause | None,
    is_supported: bool,
    evidence: Evidence,
) -> Iterator[Finding]:
    """Yield the findings of one statement of the caption. ``rival`` is a clause that contradicts it."""
    errors = lacking(clause, matches, evidence)
    if rival:
        for kind, words in _conflict_kinds(clause, rival, evidence).items():
            errors.pop(kind, None)
            yield Finding("contradicted", kind, clause.written, rival.written, words, position=row)
    elif is_supported:
        yield Finding("supported", "", clause.written, nearest.written, position=row)
    else:
        yield from error_findings("unsupported", clause, nearest.written, errors, row)
        return
    for kind, words in errors.items():
        yield Finding("unsupported", kind, clause.written, nearest.written, words, IN_PART, row)


def _conflict_kinds(clause: Clause, other: Clause, evidence: Evidence) -> Errors:
    """Return in what a clause contradicts another. If it is in no claim, the clause has another person."""
    errors: Errors = {}
    for claim in clause.statement.claims:
        if (rival := evidence.against(claim)) and rival in other.statement.claims:
            kind = kind_of_conflict(claim, rival)
            errors[kind] = (*errors.get(kind, ()), *[claim.predicate] * (kind in ("colour", "count")))
    subjects = dict.fromkeys(claim.subject for claim in actions_of(clause.statement) if claim.subject)
    return errors or {"object": tuple(subject for subject in subjects if not evidence.names(subject))}


def missed(
    clauses: Sequence[Clause],
    matches: Sequence[Floats],
    covered: Sequence[bool],
    caption: Evidence,
    verdicts: Sequence[Finding],
) -> Iterator[Finding]:
    """Yield what the caption lacks of the references' clauses, given the verdicts on its own."""
    listed = set[tuple[str, bool]]()
    for column, (clause, of_words, is_covered) in enumerate(zip(clauses, matches, covered, strict=True)):
        if (clause.written, is_covered) in listed:
            continue
        listed.add((clause.written, is_covered))
        # A wrong colour is one error, and the right one is not missed besides.
        wrong = {one.kind for one in verdicts if (one.verdict, one.evidence) == ("contradicted", clause.written)}
        errors = {kind: words for kind, words in lacking(clause, of_words, caption).items() if kind not in wrong}
        if is_covered:
            for kind, words in errors.items():
                yield Finding("missed", kind, clause.written, "", words, IN_PART, column)
        elif wrong and not errors:
            yield Finding("missed", "", clause.written, position=column)
        else:
            yield from error_findings("missed", clause, "", errors, column)


def misplaced(
    own: Sequence[Clause], theirs: Sequence[Clause], cosines: Floats, of_reference: Sequence[slice]
) -> Iterator[Finding]:
    """Yield the statements that are out of order, by the reference of which the caption tells most events."""
    # What a place looks like may be told at any time.
    is_event = [any(claim.subject and word_of(claim) for claim in actions_of(clause.statement)) for clause in own]

    def events(part: slice) -> list[tuple[int, int]]:
        block = cosines[:, part]
        # An event that either side tells twice, in much the same words, has no one place.
        of_row, of_column = (block >= block.max(axis, keepdims=True) - _CLEARLY_NEARER for axis in (1, 0))
        is_only = (of_row.sum(1, keepdims=True) == 1) & (of_column.sum(0, keepdims=True) == 1)
        pairs = np.argwhere(of_row & of_column & is_only & (block >= _SAME_EVENT)).tolist()
        return [(row, part.start + column) for row, column in pairs if is_event[row]]

    told = max(map(events, of_reference), key=len)
    for row, column in (told[at] for at in out_of_order([column for _, column in told])):
        yield Finding(
            "contradicted", "order", own[row].written, theirs[column].written, note=OUT_OF_ORDER, position=row
        )


def out_of_order(places: Sequence[int]) -> list[int]:
    """Return the positions of the fewest places without which the others ascend."""
    runs: list[list[int]] = [[]]
    for at, place in enumerate(places):
        runs.append([*max((run for run in runs if not run or places[run[-1]] <= place), key=len), at])
    kept = max(runs, key=len)
    return [at for at in range(len(places)) if at not in kept]


def whole_statements(findings: Iterable[Finding]) -> list[Finding]:
    """Return one verdict for each statement of the caption, and then one for each that it misses."""
    verdicts: dict[tuple[bool, int | None], Finding] = {}
    for one in findings:
        if one.verdict != "broken" and one.note not in (IN_PART, OUT_OF_ORDER, REPEATED, HEDGED):
            verdicts.setdefault((one.verdict == "missed", one.position), one)
    return list(verdicts.values())


def explanation(findings: Sequence[Finding]) -> str:
    lines = [line(one.verdict, one.text, one.evidence) for one in whole_statements(findings)]
    lines += [line(one.note, one.text) for one in findings if one.note in (REPEATED, HEDGED)]
    return "\n".join([*lines, *(line("broken", one.text) for one in findings if one.verdict == "broken")])


def line(title: str, *texts: str) -> str:
    link = ", nearest is " if title == "unsupported" else " by "
    return f"{title}: {link.join(json.dumps(text, ensure_ascii=False) for text in texts if text)}"
