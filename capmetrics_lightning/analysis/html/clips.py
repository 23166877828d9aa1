"""What the page's script knows of each clip."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from capmetrics_lightning.analysis.errors import ErrorProfile
from capmetrics_lightning.metrics.semantic.detail_findings import whole_statements
from capmetrics_lightning.scoring.findings import ERROR_VERDICTS, Finding
from capmetrics_lightning.scoring.report import Report


class Texts(dict[str, int]):
    """Numbers each text that it is asked for. Most statements of the references are missed by every system."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def clip_columns(
    run: Report, ids: list[str], keys: list[str], profile: ErrorProfile | None, texts: Texts
) -> dict[str, Any]:
    """The clips can be filtered by the errors that the profile counts."""

    def column(scores: Mapping[str, float]) -> list[float | None]:
        found = (scores.get(clip, math.nan) for clip in ids)
        return [round(score, 6) if math.isfinite(score) else None for score in found]

    def errors(findings: Sequence[Finding]) -> list[list[Any]]:
        counted = (one for one in findings if one.verdict in ERROR_VERDICTS and one.kind)
        return [[one.verdict, one.kind, texts[one.text], texts[one.evidence], one.words] for one in counted]

    found, statements = run.findings.by_clip(profile.metric if profile else ""), findings_of_metric(run, "detail")
    findings = {clip: found.get(clip, ()) for clip in profile.clips} if profile else {}
    return {
        "captions": [run.captions.get(clip) for clip in ids],
        "scores": [column(run.samples.get(key, {})) for key in keys],
        "details": [list(run.details.get(clip, {}).items()) for clip in ids],
        "errors": [errors(findings.get(clip, ())) for clip in ids] if profile else None,
        "marks": [list(_marks(run.captions.get(clip, ""), statements.get(clip, ()), texts)) for clip in ids]
        if statements
        else None,
    }


def findings_of_metric(run: Report, metric: str) -> dict[str, list[Finding]]:
    """Return them by id, whatever name the user gave the metric."""
    return run.findings.by_clip(next((name for name, part in run.statistics.items() if part.metric == metric), ""))


def _marks(caption: str, findings: Sequence[Finding], texts: Texts) -> Iterator[list[Any]]:
    """Yield each statement's start and end in the caption, as a browser counts them, its verdict and its evidence."""
    # A statement is written with single spaces, wherever the caption has white space.
    spaced, start = " ".join(caption.split()), 0
    places = [match.start() for match in re.finditer(r"\S|(?<=\S)\s", caption)]
    units = [0, *accumulate(1 + (character > "\uffff") for character in caption)]
    for one in whole_statements(findings):
        if one.verdict != "missed" and one.text and (found := spaced.find(one.text, start)) >= 0:
            start = found + len(one.text)
            yield [units[places[found]], units[places[start - 1] + 1], one.verdict, texts[one.evidence]]
