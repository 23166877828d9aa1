"""The reports that a callback has left in a run's folder, in the order of training."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from capmetrics_lightning.analysis.comparison import signature_differences
from capmetrics_lightning.metrics.report import Report, default_headline, score_directions
from capmetrics_lightning.support.storage import PathLike, files_below, join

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


@dataclass
class Series:
    """The passes over one dataloader in one folder. ``directions`` tells by key whether higher is better."""

    folder: str
    label: str
    passes: list[Pass] = field(default_factory=list)
    directions: dict[str, bool | None] = field(default_factory=dict)
    example_id: str = ""

    @property
    def name(self) -> str:
        return f"{self.label} in {self.folder}" if self.folder != "." else self.label

    def with_clip(self, clip: str) -> list[Pass]:
        return [one for one in self.passes if clip in one.captions]

    def headline(self, wanted: str | None) -> str:
        ranked = [key for key, way in self.directions.items() if way is not None] or list(self.directions)
        return wanted if wanted in self.directions else default_headline(ranked)

    def best(self, key: str) -> Pass | None:
        """Return the earliest best of the comparable passes. A test set is not for choosing, and has none."""
        scored = [one for one in self._comparable() if math.isfinite(one.corpus.get(key, math.nan))]
        if self.directions[key] is None or self.label.startswith("test"):
            return None
        return (max if self.directions[key] else min)(scored, key=lambda one: one.corpus[key], default=None)

    def notes(self) -> list[str]:
        comparable = self._comparable()
        notes: dict[str, str] = {}
        for one in self.passes:
            if differences := "; ".join(signature_differences(comparable[0].signature, one.signature)):
                fate = "" if one in comparable else " It cannot be the best."
                notes.setdefault(
                    differences,
                    f"{self.name}: The signature at step {one.step} differs from that at step {comparable[0].step}, so "
                    f"the scores may not be comparable: {differences}.{fate}",
                )
        return list(notes.values())

    def _comparable(self) -> list[Pass]:
        """A ``validate`` call after training, or a pass that was cut short, is of other clips than most."""
        kinds = [(one.signature.get("clips"), one.signature.get("references")) for one in self.passes]
        counts = Counter(kinds)
        usual = max(counts, key=lambda kind: (counts[kind], kind[0] or 0))
        return [one for one, kind in zip(self.passes, kinds, strict=True) if kind == usual]


def read_series(folder: PathLike, clips: Sequence[str] = ()) -> list[Series]:
    """Read the reports at any depth of the folder, one at a time."""
    names = [(name, found) for name in files_below(folder, _ENDING) if (found := _NAME.fullmatch(PurePath(name).name))]
    series: dict[tuple[str, str], Series] = {}
    for name, found in sorted(names, key=lambda pair: (int(pair[1][3]), float(pair[1][2]), int(pair[1][4] or 0))):
        try:
            report = Report.load(path := join(folder, name))
        except ValueError as error:
            warnings.warn(f"A pass is left out: {error}", stacklevel=2)
            continue
        place = str(PurePath(name).parent), found[1]
        own = series.setdefault(place, Series(*place, example_id=next(iter(report.captions), "")))
        own.directions |= score_directions(report)
        captions = {clip: report.captions[clip] for clip in clips if clip in report.captions}
        samples = {clip: {key: one[clip] for key, one in report.samples.items() if clip in one} for clip in captions}
        own.passes.append(
            Pass(float(found[2]), int(found[3]), path, report.corpus, report.signature, captions, samples)
        )
    if not series:
        raise ValueError(
            f"There is no report of a callback, such as val-epoch=0-step=100{_ENDING}, in or below {folder}. Give the "
            "run's log folder, or the callback's output_dir."
        )
    return [series[place] for place in sorted(series)]
