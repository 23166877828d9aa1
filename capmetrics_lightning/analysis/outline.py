"""What decides how a report may be held against others, as its own release or an earlier one wrote it."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from capmetrics_lightning.data.references import References
from capmetrics_lightning.kernels.rows import Floats, Int64s
from capmetrics_lightning.scoring.ranking import ranking_note
from capmetrics_lightning.scoring.report import Report

# The fingerprint of a report that has left out some clips cannot be checked against that of another.
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Outline:
    """It is small, so that the history of a long run can keep one for each pass.

    Attributes:
        keys: By metric name, like ``clips``, which are those that the metric scored.
        signature: The report's, but its ``clips`` include those that every metric skipped.
        cannot_rank: The reason by key.
        withheld: The reason by metric name.
    """

    keys: dict[str, list[str]]
    clips: dict[str, frozenset[str]]
    signature: dict[str, Any]
    cannot_rank: dict[str, str]
    withheld: dict[str, str]

    @classmethod
    def of(cls, report: Report, references: Any = None) -> "Outline":
        """``references`` help to tell why the scores in a report of release 0.1 are negligible."""
        signature = dict(report.signature)
        if (given := _clips_given(report)) > len(report.captions):
            signature |= {"clips": given, "references": UNKNOWN}
        # Release 0.1 recorded neither what cannot rank nor why a metric is withheld.
        is_old = str(signature.get("version")).startswith("0.1.")
        lacking = [name for name in signature["metrics"] if name not in report.statistics]
        return cls(
            {name: part.keys for name, part in report.statistics.items()},
            {name: frozenset(map(sys.intern, part.rows)) for name, part in report.statistics.items()},
            signature,
            dict(_negligible(report, references) if is_old else ()) | report.cannot_rank,
            dict.fromkeys(lacking, "The report does not say why.") | report.withheld,
        )

    def revision(self, name: str) -> int:
        return int(self.signature["metrics"][name].get("revision", 1))


def are_of_the_same_clips(reports: Sequence[Report]) -> bool:
    """Return whether a report lacks no more of the others' clips than its metrics have skipped."""
    return len(set().union(*(report.captions for report in reports))) <= min(map(_clips_given, reports))


def signature_differences(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """Name each part in which two signatures differ."""
    first, second = ({name: {"revision": 1, **own} for name, own in one["metrics"].items()} for one in (a, b))
    found = [
        f"{part} is {a.get(part)!r} against {b.get(part)!r}"
        for part in a | b
        if part != "metrics" and a.get(part) != b.get(part) and UNKNOWN not in (a.get(part), b.get(part))
    ]
    for name in first | second:
        if name in first and name in second:
            found += [
                f"{option} of {name} is {first[name].get(option)!r} against {second[name].get(option)!r}"
                for option in first[name] | second[name]
                if first[name].get(option) != second[name].get(option)
            ]
        else:
            found.append(f"only the {'first' if name in first else 'second'} has {name}")
    return found


def _clips_given(report: Report) -> int:
    """A clip that every metric skipped is in a report's counts, and nowhere else."""
    counted = (counts["scored"] + counts.get("skipped", 0) for counts in report.counts_by_metric.values())
    return max([len(report.captions), *counted])


def _negligible(report: Report, references: Any) -> Iterator[tuple[str, str]]:
    for name, part in report.statistics.items():
        if part.metric in ("cider_d", "cider_r"):
            key, sigma = part.keys[0], report.signature["metrics"][name].get("sigma")
            ids, scores = list(report.samples[key]), list(report.samples[key].values())
            has_references = isinstance(references, References) and all(clip in references for clip in ids)
            lengths = partial(_lengths, report, references, ids) if has_references else None
            if note := ranking_note(key, np.array(scores), sigma, lengths):
                yield key, note


def _lengths(report: Report, references: References, ids: list[str]) -> tuple[Int64s, Floats]:
    own = [len(report.captions[clip].split()) for clip in ids]
    theirs = [sum(len(text.split()) for text in references[clip]) / len(references[clip]) for clip in ids]
    return np.array(own), np.array(theirs)
