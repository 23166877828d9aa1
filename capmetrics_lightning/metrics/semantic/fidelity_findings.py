"""The findings of both Fidelities, and the lines that people read."""

from collections.abc import Iterator, Mapping, Sequence

from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.scoring.findings import KINDS, Finding, FindingKinds
from capmetrics_lightning.text.parsing.claims.checking import Verdicts
from capmetrics_lightning.text.parsing.claims.clauses import hedges_in
from capmetrics_lightning.text.parsing.claims.kinds import kind_of, kind_of_conflict, word_of
from capmetrics_lightning.text.parsing.claims.reading import Claim
from capmetrics_lightning.text.parsing.claims.statement import Statement
from capmetrics_lightning.text.parsing.claims.wording import Joint

_IN_ONE_SENTENCE = tuple(kind for kind in KINDS if kind != "order")
FINDING_KINDS: FindingKinds = {
    "contradicted": _IN_ONE_SENTENCE,
    "unsupported": _IN_ONE_SENTENCE,
    "missed": ("object", "action"),
}


def findings(
    caption: Statement, verdicts: Verdicts, broken: Sequence[Joint], seen: Mapping[Claim, Finding]
) -> Iterator[Finding]:
    """Yield one for each claim. ``seen`` holds those of the claims that a frame shows."""

    def error(verdict: str, kind: str, claim: Claim, rival: Claim | str = "", note: str = "") -> Finding:
        word = word_of(claim)
        words = (word,) if word and (verdict == "missed" or word in verdicts.unnamed) else ()
        return Finding(verdict, kind, str(claim), str(rival), words, note)

    def kind_of_unsupported(claim: Claim) -> str:
        """In "a man plays a violin", where the references have a guitar, the violin is the one error."""
        has_other_error = any(term in verdicts.unnamed for term in (claim.subject, claim.object))
        is_own_error = claim.kind == "thing" or (claim.kind == "action" and claim.predicate in verdicts.unnamed)
        return kind_of(claim) if is_own_error or not has_other_error else ""

    yield from (Finding("supported", "", str(claim)) for claim in verdicts.supported)
    yield from seen.values()
    for claim, rival in verdicts.contradicted:
        yield error("contradicted", kind_of_conflict(claim, rival), claim, rival)
    yield from (error("unsupported", "role", claim, rival, "doubted") for claim, rival in verdicts.doubted)
    for claim in verdicts.unsupported:
        if claim not in seen:
            kind = kind_of_unsupported(claim)
            yield error("unsupported", kind, claim) if kind else Finding("unsupported", "", str(claim))
    yield from (error("missed", "action" if claim.predicate else "object", claim) for claim in verdicts.omitted)
    yield from (Finding("unsupported", "speculation", hedge, note="hedged") for hedge in hedges_in(caption.text))
    if caption.repeated:
        yield Finding("unsupported", "repetition", " ".join(caption.repeated), note="repeated")
    yield from (Finding("broken", "", " ".join(joint)) for joint in broken)


def explanation(found: Sequence[Finding], closest: str, inference: Inference) -> str:
    def having(verdict: str, note: str = "") -> list[Finding]:
        return [one for one in found if (one.verdict, one.note) == (verdict, note)]

    def listed(verdict: str) -> str:
        return " ".join(one.text for one in having(verdict)) or "none"

    neutral = 1 - inference.entailment - inference.contradiction
    shares = {"entails it": inference.entailment, "contradicts it": inference.contradiction, "leaves it open": neutral}
    contradicted = "; ".join(f"{one.text} by {one.evidence}" for one in having("contradicted"))
    lines = {
        "supported": closest and listed("supported"),
        "seen": "; ".join(f"{one.text} {one.moment or 'in the picture'}" for one in having("supported", "seen")),
        "contradicted": closest and (contradicted or "none"),
        "doubted": "; ".join(f"{one.text} given {one.evidence}" for one in having("unsupported", "doubted")),
        "unsupported": listed("unsupported"),
        "omitted": closest and listed("missed"),
        f"the closest reference {max(shares, key=shares.__getitem__)}": closest,
        "repeated": " ".join(one.text for one in having("unsupported", "repeated")),
        "broken": "; ".join(one.text for one in having("broken")),
    }
    return "\n".join(f"{title}: {text}" for title, text in lines.items() if text)
