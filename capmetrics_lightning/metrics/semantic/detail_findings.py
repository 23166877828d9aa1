"""DetailScore's findings: of which kinds a statement's errors are, and the lines that people read."""

import json
from collections.abc import Iterable, Iterator, Sequence

from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.text.parsing.claims.checking import Evidence
from capmetrics_lightning.text.parsing.claims.clauses import Clause
from capmetrics_lightning.text.parsing.claims.kinds import kind_of, tells_of_camera, word_of
from capmetrics_lightning.text.parsing.claims.word_lists import COLOR_FAMILIES

# The notes of findings that add to the verdict on a whole statement.
IN_PART, OUT_OF_ORDER, REPEATED, HEDGED = "in part", "out of order", "repeated", "hedged"
# A word whose vector in context is this near to one of the other side's is there in other words.
_IN_OTHER_WORDS = 0.8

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
