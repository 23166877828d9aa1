"""Scoring a set of predictions in one call."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.data.atomic import PathLike
from capmetrics_lightning.data.batch import Target
from capmetrics_lightning.data.event_clips import captions_of_events, has_events
from capmetrics_lightning.data.formats.predictions import load_predictions
from capmetrics_lightning.data.ids import by_clip_id, some
from capmetrics_lightning.data.references import References, as_references
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.registry import make_metrics
from capmetrics_lightning.metrics.report import Report, merge_reports


def evaluate(
    predictions: Mapping[Any, Any] | Sequence[str] | PathLike,
    references: Target | PathLike | None = None,
    metrics: Sequence[str | CaptionMetric] | str | CaptionMetric | None = None,
    *,
    videos: Any = None,
    intersect: bool = False,
) -> Report:
    """Score predictions with several metrics.

    It touches no metric's state and waits for no other rank, so one rank of a distributed job can call it alone.

    Args:
        predictions: A caption for each id; a list that holds one caption counts as that caption. Or a plain list of
            captions, with a list of references for each. Or a file for ``load_predictions``.
        references: The references of each id, or a file for ``References.load``. If they are timed events, the
            predictions may be lists of ``Event`` by video, with the same times.
        metrics: Registry names and metric instances; by default the usual ones of a captioning paper.
        videos: For metrics that look at the video.
        intersect: Score just the ids that have both a prediction and references. Without it, a prediction that has
            no references is an error, and references that have no prediction get a warning.

    Example:
        >>> references = {"a": ["a dog runs on the grass"], "b": ["two cats sleep on a sofa"]}
        >>> report = evaluate({"a": "A dog runs on the grass.", "b": "A bird sings."}, references, ["cider_d"])
        >>> round(report.corpus["cider_d"], 3), round(report.samples["cider_d"]["a"], 3)
        (5.0, 10.0)
    """
    chosen = make_metrics(metrics)
    if isinstance(predictions, str | os.PathLike):
        predictions = load_predictions(predictions)
    if isinstance(references, str | os.PathLike):
        references = References.load(references)
    ids = None
    captions: Any = predictions
    if isinstance(predictions, Mapping):
        if not isinstance(references, Mapping | None):
            raise TypeError("Predictions by id need references by id: a mapping from id to a list of captions.")
        references = None if references is None else as_references(references)
        by_id = match_predictions(predictions, references, intersect)
        ids, captions = list(by_id), list(by_id.values())
        if references is not None and any(metric.needs_videos for metric in chosen):
            videos = references.locate_videos(videos)
    return merge_reports([metric.evaluate(captions, references, ids=ids, videos=videos) for metric in chosen])


def match_predictions(
    predictions: Mapping[Any, Any], references: References | None, intersect: bool, *, keep_first: bool = False
) -> dict[str, Any]:
    """Return the one caption of each id that is to be scored."""
    by_id = by_clip_id(predictions, "predictions")
    if has_events(by_id):
        by_id = captions_of_events(by_id, {} if references is None else references.segments)
        repeated = [name for name, captions in by_id.items() if len(captions) > 1]
        if repeated and not keep_first:
            raise ValueError(
                f"{len(repeated)} clips have several predicted events with their times: {some(repeated)}. Keep one "
                "of each; on the command line, --keep-first does so."
            )
        by_id = {name: captions[0] for name, captions in by_id.items()}
    ids = list(by_id) if references is None else _shared_ids(by_id, references, intersect)
    return {name: _one_caption(name, by_id[name]) for name in ids}


def _shared_ids(predictions: Mapping[str, Any], references: References, intersect: bool) -> list[str]:
    shared = [name for name in predictions if name in references]
    if len(shared) < len(predictions) and not (intersect and shared):
        extra = [name for name in predictions if name not in references]
        remedy = "Pass intersect=True to score the rest." if shared else "Check that the ids are spelled alike."
        raise ValueError(
            f"{len(extra)} of {len(predictions)} predictions have no references: {some(extra)}. "
            f"The references have ids such as {some(list(references), 3)}. {remedy}"
        )
    if shared and len(shared) < len(references) and not intersect:
        unpredicted = [name for name in references if name not in predictions]
        warnings.warn(
            f"{len(unpredicted)} of {len(references)} clips with references have no prediction and are left out: "
            f"{some(unpredicted)}. The scores are not those of the whole set. Pass intersect=True if you mean that.",
            stacklevel=4,
        )
    return shared


def _one_caption(name: str, prediction: Any) -> Any:
    if not isinstance(prediction, list | tuple):
        return prediction
    if len(prediction) != 1:
        raise ValueError(
            f"Clip {name!r} has {len(prediction)} predictions and must have one. Are predictions and references "
            "swapped? To score several captions of one clip, use metric.score()."
        )
    return prediction[0]
