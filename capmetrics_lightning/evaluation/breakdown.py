"""A pass's scores in finer parts: its errors by kind, and the scores of groups of clips."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from capmetrics_lightning.analysis.errors import ErrorProfile
from capmetrics_lightning.analysis.slices import LENGTHS, Groups, scores_by_slice
from capmetrics_lightning.evaluation.failures import warn_on_failure
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.support.warning_types import CoverageWarning, warn

# The parts of a key.
Name = tuple[str, ...]


def error_rates(report: Report) -> dict[Name, float]:
    """Return the errors for each caption, by metric, verdict and kind."""
    return {
        (metric, verdict, kind): rate
        for metric in report.finding_kinds
        for verdict, rates in ErrorProfile(report, metric).by_verdict.items()
        for kind, rate in rates.items()
    }


class Slices:
    """``groups`` is what ``scores_by_slice`` takes. A mapping may be of several splits, or lack some clips.

    Attributes:
        lacking: The scores that the latest pass does not have, of the groups that any pass has had.
    """

    def __init__(self, groups: Groups) -> None:
        self._groups: Any = by_clip_id(groups, "slices") if hasattr(groups, "items") else groups  # type: ignore[arg-type]
        if not (
            isinstance(self._groups, Mapping) or callable(groups) or (isinstance(groups, str) and groups in LENGTHS)
        ):
            raise ValueError(
                f"slices must be a mapping or a function from id to group, {' or '.join(map(repr, LENGTHS))}, not "
                f"{groups!r:.80}."
            )
        self._names: set[str] = set()
        self.lacking: list[Name] = []

    def scores(self, scoring: ScoringPass, report: Report, keys: Collection[str]) -> dict[Name, float]:
        """Return each group's scores and its number of clips. Every rank must call it."""
        groups, references = self._groups, None
        if groups == "reference_length":
            references = scoring.references_of(list(report.captions))
        scores: dict[Name, float] = {}
        with warn_on_failure("score the slices"):
            if isinstance(groups, Mapping):
                if lacking := [clip for clip in report.captions if clip not in groups]:
                    warn(CoverageWarning, f"slices has no group for {len(lacking)} clips: {some(lacking)}.")
                groups = groups.get
            for group, part in scores_by_slice(report, groups, references=references).items():
                # MLflow refuses other signs in a key.
                name = re.sub(r"[^\w.-]+", "_", str(group))
                while (name, "clips") in scores:
                    name += "_"
                scores[name, "clips"] = part.counts["scored"]
                scores |= {(name, key): one for key, one in part.corpus.items() if key in keys and math.isfinite(one)}
        # A function may fail, or group otherwise, on one rank alone, and all must log the same keys.
        first: dict[Name, float] = scoring.ranks.gather(scores)[0]
        self._names.update(name for name, _ in first)
        self.lacking = [(name, key) for name in self._names for key in keys if (name, key) not in first]
        return first
