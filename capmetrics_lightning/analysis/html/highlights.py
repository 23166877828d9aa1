"""DetailScore's verdicts, laid over the captions."""

import re

from capmetrics_lightning.metrics.semantic.detail_explanation import Finding, read_findings
from capmetrics_lightning.scoring.report import Report

_VERDICTS = ("supported", "contradicted", "unsupported")


def highlights(run: Report, ids: list[str]) -> list[list[Finding]] | None:
    """Return each caption in pieces, and after them what it misses. What lies between statements has no kind."""
    name = next((name for name, part in run.statistics.items() if part.metric == "detail"), None)
    if name is None:
        return None
    return [_pieces(run.captions.get(clip, ""), read_findings(run.details.get(clip, {}).get(name, ""))) for clip in ids]


def _pieces(caption: str, findings: list[Finding]) -> list[Finding]:
    # A statement is written with single spaces, wherever the caption has white space.
    spaced, pieces, done, start = " ".join(caption.split()), [], 0, 0
    places = [match.start() for match in re.finditer(r"\S|(?<=\S)\s", caption)]
    for finding in findings:
        if finding.kind in _VERDICTS and finding.statement and (found := spaced.find(finding.statement, start)) >= 0:
            start = found + len(finding.statement)
            first, end = places[found], places[start - 1] + 1
            pieces += [Finding("", caption[done:first]), finding._replace(statement=caption[first:end])]
            done = end
    missed = [finding for finding in findings if finding.kind == "missed"]
    return [*pieces, Finding("", caption[done:]), *missed] if pieces else []
