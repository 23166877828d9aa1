"""How well metrics agree with people."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from capmetrics_lightning.analysis.agreement_scores import (
    Sample,
    caption_scores,
    mean_of_scored,
    negation_notes,
    system_scores,
)
from capmetrics_lightning.analysis.correlation import average_precision, kendall_taus, pearson
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.data.formats.judgment_records import RatedCaption
from capmetrics_lightning.data.judgments import HumanJudgments
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike

_FEWEST_SYSTEMS = 3


@dataclass(frozen=True)
class Agreement:
    """How well one score agrees with people. A figure is None if the judgments cannot give it, and NaN if undefined.

    Attributes:
        tau_b: Kendall's tau-b between the captions' scores and ratings.
        tau_c: Likewise, Stuart's tau-c.
        system_pearson: Pearson's r between the systems' corpus scores and their mean ratings.
        accuracy: The share of pairs in which the better caption scores higher. A tie counts half.
        ties: The share of pairs that are tied.
        categories: The accuracy within each category of pairs.
        pearson: Pearson's r between the captions' scores and ratings.
        average_precision: Where every rating is 0 or 1, how well low scores find the captions rated 0.
    """

    tau_b: float | None = None
    tau_c: float | None = None
    system_pearson: float | None = None
    accuracy: float | None = None
    ties: float | None = None
    categories: dict[str, float] = field(default_factory=dict)
    pearson: float | None = None
    average_precision: float | None = None

    def cells(self) -> dict[str, float]:
        """Return the figures that there are, by the titles of their columns."""
        figures = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        return figures | {f"accuracy {category}": value for category, value in self.categories.items()}


def human_agreement(
    judgments: HumanJudgments | PathLike,
    metrics: Sequence[MetricLike] | MetricLike | None = None,
    *,
    max_references: int | None = None,
    raters: Literal["pooled", "each", "mean"] | None = None,
    videos: Any = None,
) -> Table[str, Agreement]:
    """Score the captions that people have rated or compared, and return an ``Agreement`` for each result key.

    Args:
        judgments: Or a file for ``HumanJudgments.load``.
        metrics: Registry names and metric instances; by default the usual ones of a captioning paper.
        max_references: Use only so many references of each caption, from the first on.
        raters: ``"pooled"`` takes each rating as an observation, ``"each"`` averages the raters' own taus, and
            ``"mean"`` averages a caption's ratings first. The default is ``"pooled"``, as published for Flickr8k, but
            ``"each"`` for VATEX-EVAL.
        videos: A folder or a mapping by id, for metrics that look at the video.

    Example:
        >>> ratings = {"a dog runs": 5, "a dog sits": 3, "two cats": 1}
        >>> records = [{"id": 1, "caption": caption, "rating": rating} for caption, rating in ratings.items()]
        >>> human_agreement(HumanJudgments(records, {1: ["a dog runs"]}), "rouge_l")["rouge_l"].tau_b
        1.0
    """
    if isinstance(judgments, str | os.PathLike):
        judgments = HumanJudgments.load(judgments)
    if not isinstance(judgments, HumanJudgments):
        raise TypeError(f"Expected HumanJudgments or a file, not {type(judgments).__name__}.")
    if raters not in (None, "pooled", "each", "mean"):
        raise ValueError(f"raters must be 'pooled', 'each' or 'mean', not {raters!r}.")
    if raters and not judgments.rated:
        raise ValueError("These judgments are pairs, which have no raters. Leave out raters=.")
    limit = None if max_references is None else whole_number("max_references", max_references, 1)
    ratings = _Ratings(judgments.rated, raters or judgments.raters, limit)
    paired = [
        Sample(pair.clip, caption, ClipReferences(pair.references[:limit]))
        for pair in judgments.preferences
        for caption in (pair.better, pair.worse)
    ]
    categories = [pair.category for pair in judgments.preferences]
    notes = [*ratings.notes, *_reference_notes([*ratings.samples, *paired], limit)]
    rows: dict[str, Agreement] = {}
    for metric in make_metrics(metrics):
        of_ratings = ratings.agreement(metric, videos, notes)
        pair_scores = caption_scores(metric, paired, videos, notes)
        for key in metric.result_keys:
            of_pairs = _pair_figures(pair_scores[key], categories) if paired else {}
            rows[key] = Agreement(**of_ratings.get(key, {}), **of_pairs)
        notes += negation_notes(metric)
    for key, row in rows.items():
        if any(map(math.isnan, row.cells().values())):
            notes.append(
                f"A figure of {key} is undefined: it has no scores, or its scores or the ratings are all equal."
            )
    return Table(rows, {}, notes, Agreement.cells)


class _Ratings:
    """Rated captions, arranged into series of observations whose taus are averaged."""

    def __init__(self, rated: list[RatedCaption], raters: str, limit: int | None) -> None:
        self.samples: list[Sample] = []
        self._series: dict[str | None, list[tuple[int, float]]] = {}
        self._systems: dict[str | None, list[tuple[Sample, float]]] = {}
        for entry in rated:
            sample = Sample(entry.clip, entry.caption, ClipReferences(entry.references[:limit]))
            mean = math.fsum(rating for _, rating in entry.ratings) / len(entry.ratings)
            self._systems.setdefault(entry.system, []).append((sample, mean))
            for number, (rater, rating) in enumerate([(None, mean)] if raters == "mean" else entry.ratings):
                if raters == "each" and rater is None:
                    raise ValueError("raters='each' needs to know who gave each rating. Add a field 'rater'.")
                # Published pooled figures score a caption once for each rating, which shows in CIDEr's idf.
                if number == 0 or raters == "pooled":
                    self.samples.append(sample)
                self._series.setdefault(rater if raters == "each" else None, []).append((len(self.samples) - 1, rating))
        self._is_binary = {rating for series in self._series.values() for _, rating in series} == {0, 1}
        total = sum(len(entry.ratings) for entry in rated)
        how = {
            "pooled": "each rating is an observation",
            "each": f"taus are the mean over {len(self._series)} raters",
            "mean": "a caption's ratings are averaged",
        }
        self.notes = [f"{len(rated)} captions with {total} ratings; {how[raters]}."] if rated else []
        for rater, series in self._series.items():
            if rater is not None and len({rating for _, rating in series}) == 1:
                raise ValueError(
                    f"All ratings of rater {rater!r} are equal, so they have no tau. Leave them out, or use "
                    "raters='pooled'."
                )
        self._check_systems()

    def _check_systems(self) -> None:
        clips = [Counter(sample.clip for sample, _ in members) for members in self._systems.values()]
        if not clips or None in self._systems:
            self._systems = {}
        elif len(clips) < _FEWEST_SYSTEMS or any(max(counts.values()) > 1 for counts in clips):
            self.notes.append(f"system_pearson needs {_FEWEST_SYSTEMS} or more systems, each with one caption a clip.")
            self._systems = {}
        else:
            unlike = "" if all(counts == clips[0] for counts in clips) else ", which were not rated on the same clips"
            self.notes.append(f"system_pearson rests on {len(clips)} systems{unlike}.")

    def agreement(self, metric: CaptionMetric, videos: Any, notes: list[str]) -> dict[str, dict[str, Any]]:
        figures: dict[str, dict[str, Any]] = {}
        for key, scores in caption_scores(metric, self.samples, videos, notes).items():
            by_series = []
            for series in self._series.values():
                rows, ratings = map(np.array, zip(*series, strict=True))
                is_scored = ~np.isnan(scores[rows])
                by_series.append(self._figures(scores[rows][is_scored], ratings[is_scored]))
            figures[key] = {name: float(np.mean([found[name] for found in by_series])) for name in by_series[0]}
        if self._systems:
            systems = [dict(members) for members in self._systems.values()]
            for key, (scores, means) in system_scores(metric, systems, videos).items():
                figures[key]["system_pearson"] = pearson(scores, means)
        return figures

    def _figures(self, scores: Floats, ratings: Floats) -> dict[str, float]:
        tau_b, tau_c = kendall_taus(scores, ratings)
        figures = {"tau_b": tau_b, "tau_c": tau_c, "pearson": pearson(scores, ratings)}
        return figures | ({"average_precision": average_precision(scores, ratings)} if self._is_binary else {})


def _pair_figures(scores: Floats, categories: list[str | None]) -> dict[str, Any]:
    """``scores`` has the better and then the worse caption of each pair."""
    # Two infinite scores tie, and their difference would be NaN.
    better, worse = np.nan_to_num(scores, nan=np.nan).reshape(-1, 2).T / 2
    credit, labels = (np.sign(better - worse) + 1) / 2, np.array(categories, dtype=object)
    return {
        "accuracy": mean_of_scored(credit),
        "ties": mean_of_scored(1 - np.abs(2 * credit - 1)),
        "categories": {name: mean_of_scored(credit[labels == name]) for name in dict.fromkeys(categories) if name},
    }


def _reference_notes(samples: list[Sample], limit: int | None) -> list[str]:
    distinct = set(samples)
    short = sum(len(sample.references) < (limit or 0) for sample in distinct)
    leaked = sum(sample.caption in sample.references for sample in distinct)
    which = f" (the first {limit})" if limit else ""
    notes = {
        f"{short} of {len(distinct)} distinct captions have fewer than {limit} references.": short,
        f"{leaked} of {len(distinct)} distinct captions are among their own references{which}.": leaked,
    }
    return [note for note, count in notes.items() if count]
