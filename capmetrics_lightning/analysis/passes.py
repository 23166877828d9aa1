"""The reports that a callback has left in a run's folder, in the order of training."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from capmetrics_lightning.analysis.outline import UNKNOWN, Outline, signature_differences
from capmetrics_lightning.analysis.terms import Notes, Terms
from capmetrics_lightning.scoring.report import Report, default_headline, score_directions
from capmetrics_lightning.support.storage import PathLike, files_below, join
from capmetrics_lightning.support.warning_types import ComparisonWarning, StorageWarning, WithheldWarning, warn

_ENDING = ".report.json"
# Reports of the first release tell their epoch and step only by their name.
_NAME = re.compile(rf"(.+)-epoch=(\d+(?:\.\d+)?)-step=(\d+)(?:-v(\d+))?{re.escape(_ENDING)}")


@dataclass(frozen=True)
class Pass:
    """What is kept of one report. ``captions`` and ``samples`` hold only the clips that were asked for, by id."""

    epoch: float
    step: int
    path: str
    corpus: dict[str, float]
    signature: dict[str, Any]
    captions: dict[str, str]
    samples: dict[str, dict[str, float]]
    withheld: dict[str, str]


class Series:
    """The passes over one dataloader in one folder.

    Args:
        found: Each pass with the outline of its report.
        directions: By key, whether higher is better.

    Attributes:
        passes: Those that are of the usual clips have the scores of the clips that all of them scored.
        signature: That of the first of those.
        notes: What a reader of the numbers must know.
    """

    def __init__(
        self, folder: str, label: str, found: list[tuple[Pass, Outline]], directions: dict[str, bool | None]
    ) -> None:
        self.folder, self.label, self.directions = folder, label, directions
        self.name = f"{label} in {folder}" if folder != "." else label
        usual = _of_the_usual_clips(found)
        self.signature = usual[0][1].signature
        # A few wordy passes, as at the start of training, score about 0 and do not keep a key from choosing the others.
        unranked = Counter(key for _, outline in usual for key in outline.cannot_rank)
        self._cannot_rank = {one.path: outline.cannot_rank for one, outline in usual}
        is_rare = 2 * max(unranked.values(), default=0) < len(usual)
        outlines = [replace(outline, cannot_rank={}) if is_rare else outline for _, outline in usual]
        self.terms = Terms([(f"step {one.step}", outline) for (one, _), outline in zip(usual, outlines, strict=True)])
        # Reading a report again takes less memory than keeping the statistics of every pass.
        self._comparable = {
            one.path: replace(one, corpus=self.terms.applied_to(Report.load(one.path)).corpus)
            if self.terms.narrows(outline)
            else one
            for one, outline in usual
        }
        self.passes = [self._comparable.get(one.path, one) for one, _ in found]
        notes = self._signature_notes(found, usual[0]) | self.terms.notes
        for one in self.passes:
            for name, reason in one.withheld.items() if one.path not in self._comparable else ():
                notes[f"{name} is withheld in step {one.step}. {reason}"] = WithheldWarning
        self.notes = {f"{self.name}: {note}": kind for note, kind in notes.items()}

    def with_clip(self, clip: str) -> list[Pass]:
        return [one for one in self.passes if clip in one.captions]

    def headline(self, wanted: str | None) -> str:
        """Return the key that decides the best pass, or nothing if every metric is withheld."""
        if wanted in self.directions:
            return wanted
        keys = list(filter(self._chooses, self.directions)) or list(self.directions)
        return default_headline(keys) if keys else ""

    def best(self, key: str) -> Pass | None:
        """Return the earliest best of the comparable passes. A test set is not for choosing, and has none."""
        if not self._chooses(key) or self.label.startswith("test"):
            return None
        scored = [one for one in self._comparable.values() if math.isfinite(one.corpus.get(key, math.nan))]
        scored = [one for one in scored if key not in self._cannot_rank[one.path]]
        return (max if self.directions[key] else min)(scored, key=lambda one: one.corpus[key], default=None)

    def _chooses(self, key: str) -> bool:
        return self.directions.get(key) is not None and key not in self.terms.unranked

    def _signature_notes(self, found: list[tuple[Pass, Outline]], usual: tuple[Pass, Outline]) -> Notes:
        notes: dict[str, str] = {}
        for one, outline in found:
            differences = "; ".join(signature_differences(usual[1].signature, outline.signature))
            if differences or one.path not in self._comparable:
                fate = "" if one.path in self._comparable else " It cannot be the best."
                notes.setdefault(
                    differences,
                    f"The signature at step {one.step} differs from that at step {usual[0].step}, so the scores may "
                    f"not be comparable: {differences or 'it has other references'}.{fate}",
                )
        return dict.fromkeys(notes.values(), ComparisonWarning)


def _of_the_usual_clips(found: list[tuple[Pass, Outline]]) -> list[tuple[Pass, Outline]]:
    """A ``validate`` call after training, or a pass that was cut short, is of other clips than most."""
    sizes = Counter(outline.signature.get("clips") for _, outline in found)
    size = max(sizes, key=lambda size: (sizes[size], size or 0))
    sized = [(one, outline) for one, outline in found if outline.signature.get("clips") == size]
    # A report of release 0.1 in which every metric is withheld has no fingerprint.
    marks = [outline.signature.get("references", UNKNOWN) for _, outline in sized]
    usual = max((mark for mark in marks if mark != UNKNOWN), key=Counter(marks).__getitem__, default=UNKNOWN)
    return [pair for pair, mark in zip(sized, marks, strict=True) if mark in (usual, UNKNOWN)]


def read_series(folder: PathLike, clips: Sequence[str] = ()) -> list[Series]:
    """Read the reports at any depth of the folder, one at a time."""
    names = [(name, found) for name in files_below(folder, _ENDING) if (found := _NAME.fullmatch(PurePath(name).name))]
    series: dict[tuple[str, str], list[tuple[Pass, Outline]]] = {}
    directions: dict[tuple[str, str], dict[str, bool | None]] = {}
    # Most passes have scored the same clips.
    known: dict[frozenset[str], frozenset[str]] = {}
    for name, found in sorted(names, key=lambda pair: (int(pair[1][3]), float(pair[1][2]), int(pair[1][4] or 0))):
        try:
            report = Report.load(path := join(folder, name))
        except ValueError as error:
            warn(StorageWarning, f"A pass is left out: {error}")
            continue
        place, outline = (str(PurePath(name).parent), found[1]), Outline.of(report)
        outline.clips.update({metric: known.setdefault(ids, ids) for metric, ids in outline.clips.items()})
        directions.setdefault(place, {}).update(score_directions(report))
        captions = {clip: report.captions[clip] for clip in clips if clip in report.captions}
        samples = {clip: {key: one[clip] for key, one in report.samples.items() if clip in one} for clip in captions}
        epoch, step = float(found[2]), int(found[3])
        one = Pass(epoch, step, path, report.corpus, report.signature, captions, samples, outline.withheld)
        series.setdefault(place, []).append((one, outline))
    if not series:
        raise ValueError(
            f"There is no report of a callback, such as val-epoch=0-step=100{_ENDING}, in or below {folder}. Give the "
            "run's log folder, or the callback's output_dir."
        )
    return [Series(*place, series[place], directions[place]) for place in sorted(series)]
