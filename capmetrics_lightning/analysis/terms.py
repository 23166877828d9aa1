"""The terms on which runs are compared: on which clips, and by which keys one may be called the better."""

from collections.abc import Sequence
from dataclasses import replace

from capmetrics_lightning.analysis.outline import Outline
from capmetrics_lightning.analysis.reduction import find_reducers, on_clips
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import (
    CaptionWarning,
    ComparisonWarning,
    CoverageWarning,
    WithheldWarning,
    warn,
)

Notes = dict[str, type[CaptionWarning]]


class Terms:
    """What ``compare``, tables, histories and pages all go by.

    Args:
        runs: Each run with what the notes call it.

    Attributes:
        clips: By metric name, the clips that it scored in every run that has it.
        narrowed: By key, the number of those clips, where some run has scored more.
        unranked: The keys that choose nothing, each with the reason in a few words.
        withheld: By metric name, the first note that says that it is withheld.
        notes: All of that in sentences, each with the type of its warning.
    """

    def __init__(self, runs: Sequence[tuple[str, Outline]]) -> None:
        self.clips: dict[str, frozenset[str]] = {}
        self.narrowed: dict[str, int] = {}
        self.unranked: dict[str, str] = {}
        self.withheld: dict[str, str] = {}
        self.notes: Notes = {}
        for label, run in runs:
            where = f" in {label}" if len(runs) > 1 else ""
            for name, reason in run.withheld.items():
                self.withheld.setdefault(name, note := f"{name} is withheld{where}. {reason}")
                self.notes[note] = WithheldWarning
            for key, reason in run.cannot_rank.items():
                self._unrank([key], "it cannot rank these captions", f"In {label}, {reason}" if where else reason)
        for name in dict.fromkeys(name for _, run in runs for name in run.keys):
            having = [run for _, run in runs if name in run.keys]
            keys = list(dict.fromkeys(key for run in having for key in run.keys[name]))
            if len(revisions := sorted({run.revision(name) for run in having})) > 1:
                self._unrank(
                    keys,
                    "the runs have different revisions of it",
                    f"{name} chooses nothing, since the runs have its revisions {some(revisions)}, which score equal "
                    "captions differently. Score the earlier runs again.",
                )
            self._share(name, keys, [run.clips[name] for run in having])

    def narrows(self, run: Outline) -> bool:
        """Return whether the run has scores of more clips than count."""
        return any(clips != self.clips[name] for name, clips in run.clips.items())

    def applied_to(self, report: Report) -> Report:
        """Return one of the runs with each metric's scores on its ``clips``, and without those that cannot have any."""
        wider = {name for name, part in report.statistics.items() if len(part.rows) > len(self.clips[name])}
        if not wider:
            return report
        reducers, reasons = find_reducers(report)
        corpus, samples, statistics = dict(report.corpus), dict(report.samples), dict(report.statistics)
        for name in (name for name in report.statistics if name in wider):
            if name in reducers and self.clips[name]:
                part = on_clips(report, {name: reducers[name]}, sorted(self.clips[name]))
                corpus, samples, statistics = corpus | part.corpus, samples | part.samples, statistics | part.statistics
                continue
            for key in statistics.pop(name).keys:
                del corpus[key], samples[key]
                if self.clips[name]:
                    self.notes[f"{key} is left out of runs with further clips: {reasons[key]}."] = WithheldWarning
        return replace(report, corpus=corpus, samples=samples, statistics=statistics)

    def _share(self, name: str, keys: list[str], scored: list[frozenset[str]]) -> None:
        self.clips[name] = shared = frozenset.intersection(*scored)
        if not shared:
            self.notes[f"{name} is left out, since no clip has its score in every run."] = WithheldWarning
        elif lacking := sorted(frozenset.union(*scored) - shared):
            self.narrowed |= dict.fromkeys(keys, len(shared))
            self.notes[
                f"{name} is compared on the {len(shared)} clips that every run scored. That leaves out "
                f"{len(lacking)}: {some(lacking)}."
            ] = CoverageWarning
            # Many runs that each skip a few clips leave only the easy ones.
            if 2 * len(shared) < min(map(len, scored)):
                reason = "the runs share less than half of their scored clips"
                self._unrank(keys, reason, f"{name} chooses nothing, since {reason}.")

    def _unrank(self, keys: list[str], reason: str, note: str) -> None:
        if any(self.unranked.get(key) != reason for key in keys):
            self.unranked |= dict.fromkeys(keys, reason)
            self.notes[note] = ComparisonWarning


def reasons_for_withholding(*terms: Terms) -> str:
    """Return what an error about missing scores adds: nothing, or a space and the reason for each metric."""
    return "".join(f" {note}" for one in terms for note in one.withheld.values())


def warn_of(notes: Notes) -> list[str]:
    """Give each note as a warning, and return them."""
    for note, kind in notes.items():
        warn(kind, note)
    return list(notes)
