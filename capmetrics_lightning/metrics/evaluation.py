"""Scoring a set of predictions in one call."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.data.events.matching import captions_of_events, has_events
from capmetrics_lightning.data.events.video_references import are_paths, as_video_references, holds_events, only
from capmetrics_lightning.data.predictions import load_predictions
from capmetrics_lightning.data.references import References, as_references
from capmetrics_lightning.metrics.base import AnyTarget, CaptionMetric, Predictions
from capmetrics_lightning.metrics.dense.choice import (
    DEFAULT_EVENT_METRICS,
    have_own_times,
    match_videos,
    refuse_other_references,
    take_events,
)
from capmetrics_lightning.metrics.registry import make_metrics
from capmetrics_lightning.metrics.report import Report, merge_reports
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.ids import by_clip_id, some


def evaluate(
    predictions: Mapping[Any, Any] | Predictions | PathLike,
    references: AnyTarget | PathLike | Sequence[PathLike] | None = None,
    metrics: Sequence[str | CaptionMetric] | str | CaptionMetric | None = None,
    *,
    videos: Any = None,
    intersect: bool = False,
) -> Report:
    """Score predictions with several metrics.

    It touches no metric's state and waits for no other rank, so one rank of a distributed job can call it alone.

    Args:
        predictions: A caption for each id; a list that holds one caption counts as that caption. Or a plain list of
            captions, with a list of references for each. Or a file for ``load_predictions``. For dense captioning, a
            list of ``Event`` takes the place of a caption.
        references: The references of each id, or a file for ``References.load``. If they are timed events, the
            predictions may be lists of ``Event`` by video, with the same times. For the metrics over events, an
            ``EventReferences``, or one or more files with an annotation each.
        metrics: Registry names and metric instances; by default the usual ones of a captioning paper. The default is
            ``dense`` and ``soda_c`` if the references are events or several files, or if the predicted events have
            other times than those of the one file.
        videos: For metrics that look at the video.
        intersect: Score just the ids that have both a prediction and references. Without it, a prediction that has
            no references is an error, and references that have no prediction get a warning. Metrics over events
            warn of both, and treat the videos as their protocols say.

    Example:
        >>> references = {"a": ["a dog runs on the grass"], "b": ["two cats sleep on a sofa"]}
        >>> report = evaluate({"a": "A dog runs on the grass.", "b": "A bird sings."}, references, ["cider_d"])
        >>> round(report.corpus["cider_d"], 3), round(report.samples["cider_d"]["a"], 3)
        (5.0, 10.0)
    """
    are_timed = holds_events(references) or are_paths(references)
    chosen = make_metrics(DEFAULT_EVENT_METRICS if metrics is None and are_timed else metrics)
    if isinstance(predictions, str | os.PathLike):
        predictions = load_predictions(predictions)
    if take_events(chosen):
        return _evaluate_events(predictions, references, chosen, intersect)
    target: Any = references
    if isinstance(references, str | os.PathLike):
        target = References.load(references)
        if (
            metrics is None
            and not intersect
            and isinstance(predictions, Mapping)
            and have_own_times(predictions, target)
        ):
            return evaluate(predictions, references, DEFAULT_EVENT_METRICS)
    ids = None
    captions: Any = predictions
    if isinstance(predictions, Mapping):
        if are_timed and (isinstance(target, Mapping) or are_paths(target)):
            refuse_other_references(as_video_references(target), chosen)
        if not isinstance(target, Mapping | None):
            raise TypeError(
                "Predictions by id need references by id: a mapping from id to a list of captions, or files that "
                f"exist, not {target!r:.120}."
            )
        target = None if target is None else as_references(target)
        by_id = match_predictions(predictions, target, intersect)
        ids, captions = list(by_id), list(by_id.values())
        if target is not None and any(metric.needs_videos for metric in chosen):
            videos = target.locate_videos(videos)
    return merge_reports([metric.evaluate(captions, target, ids=ids, videos=videos) for metric in chosen])


def _evaluate_events(predictions: Any, references: Any, metrics: list[CaptionMetric], intersect: bool) -> Report:
    ids = None
    if isinstance(references, Mapping | str | os.PathLike) or are_paths(references):
        references = as_video_references(references)
        refuse_other_references(references, metrics)
    if isinstance(predictions, Mapping):
        if not isinstance(references, Mapping):
            raise TypeError(
                "Events by video need references by video: an EventReferences, or files that exist, not "
                f"{references!r:.120}."
            )
        by_id = match_videos(predictions, references, intersect)  # type: ignore[arg-type]
        ids, predictions = list(by_id), list(by_id.values())
        references = only(references, ids) if intersect else references  # type: ignore[arg-type]
    return merge_reports([metric.evaluate(predictions, references, ids=ids) for metric in metrics])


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
