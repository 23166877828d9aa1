"""A metric's scores of rated or paired captions and of their systems, signed so that higher is better."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.registry import is_lower_better


class Sample(NamedTuple):
    clip: str
    caption: str
    references: ClipReferences


def caption_scores(
    metric: CaptionMetric, samples: Sequence[Sample], videos: Any, notes: list[str]
) -> dict[str, Floats]:
    """Return each sample's scores; NaN where the metric skipped it, which is added to ``notes``."""
    if not samples:
        return {}
    # Scoring a repeated sample once also keeps rounding from breaking its tie with itself.
    scored = list(samples if metric.depends_on_corpus else dict.fromkeys(samples))
    rows = list(map({sample: row for row, sample in enumerate(scored)}.__getitem__, samples))
    scores = metric.score(**_arguments(metric, scored, videos))
    signed = {key: _sign(metric, key) * values.cpu().numpy()[rows] for key, values in scores.items()}
    for key, values in signed.items():
        if skipped := {samples[row] for row in np.flatnonzero(np.isnan(values)).tolist()}:
            notes.append(f"{key} has no score for {len(skipped)} captions, which are left out of its figures.")
    return signed


def system_scores(
    metric: CaptionMetric, systems: Sequence[Mapping[Sample, float]], videos: Any
) -> dict[str, tuple[Floats, Floats]]:
    """Return each system's corpus score as a paper would report it, and its mean rating on the clips scored."""
    reports = [metric.evaluate(**_arguments(metric, list(ratings), videos)) for ratings in systems]
    means = [
        np.mean([rating for sample, rating in ratings.items() if sample.clip in report.captions])
        for ratings, report in zip(systems, reports, strict=True)
    ]
    return {
        key: (_sign(metric, key) * np.array([report.corpus.get(key, np.nan) for report in reports]), np.array(means))
        for key in metric.result_keys
    }


def mean_of_scored(values: Floats) -> float:
    scored = values[~np.isnan(values)]
    return float(scored.mean()) if len(scored) else math.nan


def negation_notes(metric: CaptionMetric) -> list[str]:
    names = [metric.name] if metric.higher_is_better is False else metric.lower_is_better
    return [f"Lower is better for {name}, so its scores were negated." for name in names]


def _sign(metric: CaptionMetric, key: str) -> int:
    return -1 if is_lower_better(metric, key) else 1


def _arguments(metric: CaptionMetric, samples: Sequence[Sample], videos: Any) -> dict[str, Any]:
    clips, captions, references = map(list, zip(*samples, strict=True))
    has_none = metric.can_lack_references and not any(references)
    if metric.needs_references and not has_none and not all(references):
        bare = next(sample.clip for sample in samples if not sample.references)
        raise ValueError(
            f"{metric.name} needs references, and the judgments have none for {bare!r}. Give their file after that of "
            "the judgments."
        )
    if metric.needs_videos and isinstance(videos, list | tuple):
        raise TypeError("videos must be a folder or a mapping by id, since a clip has several captions.")
    return {"preds": captions, "target": None if has_none else references, "ids": clips, "videos": videos}
