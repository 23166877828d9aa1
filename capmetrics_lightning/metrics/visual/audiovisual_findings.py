"""The kinds of AudioVisualScore's findings, and the lines that people read."""

import json
from collections.abc import Sequence

from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.text.parsing.claims.clauses import hedges_in
from capmetrics_lightning.text.parsing.claims.kinds import tells_of_camera


def kind_of_unsupported(statement: str, faults: Sequence[str]) -> str:
    """A statement is held against the video as a whole, so nothing tells which of its words is wrong."""
    if "repeated" in faults:
        return "repetition"
    return "speculation" if hedges_in(statement) else "camera" if tells_of_camera(statement) else "other"


def verdict_in_words(found: Finding) -> str:
    """Return such as "seen at 1.50 s (0.93)", with why the support was lowered if it was."""
    verdict = found.verdict if found.verdict != "supported" else "heard" if found.evidence else "seen"
    remark = ", ".join(filter(None, [f"{found.support:.2f}", found.note]))
    return " ".join(filter(None, [verdict, found.moment, f"({remark})"]))


def explanation(found: Finding) -> str:
    texts = (json.dumps(text, ensure_ascii=False) for text in (found.text, found.evidence) if text)
    return f"{verdict_in_words(found)}: {' in '.join(texts)}"
