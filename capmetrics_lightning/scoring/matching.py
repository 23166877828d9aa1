"""Which predictions are scored: those whose clips or videos have references."""

from collections.abc import Iterable, Mapping
from numbers import Real
from statistics import median
from typing import Any

from capmetrics_lightning.data.events import EventReferences, is_event
from capmetrics_lightning.data.events.matching import captions_of_events, has_events
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.pairing import (
    are_rows,
    counts_rows,
    refuse_other_unit,
    with_ids_of,
)
from capmetrics_lightning.data.references import References
from capmetrics_lightning.data.timed_text.finding import find_events
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.support.warning_types import CoverageWarning, warn
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING, timed_text_of
from capmetrics_lightning.text.events import parse_events


def match_predictions(
    predictions: Mapping[Any, Any], references: References | None, intersect: bool, *, keep_first: bool = False
) -> dict[str, Any]:
    """Return the one caption of each id that is to be scored."""
    by_id = by_clip_id(predictions, "predictions")
    if references is not None and is_timed_text(by_id, references):
        by_id = {video: parse_events(text) for video, text in by_id.items()}
    if references is not None:
        by_id = with_ids_of(references, by_id)
    if has_events(by_id):
        by_id = captions_of_events(by_id, references)
        if not by_id:
            raise ValueError("No video has a predicted event, so there is no caption to score. Use dense or soda_c.")
        repeated = [name for name, captions in by_id.items() if len(captions) > 1]
        if repeated and not keep_first:
            raise ValueError(
                f"{len(repeated)} clips have several predicted events with their times: {some(repeated)}. Keep one "
                "of each; on the command line, --keep-first does so."
            )
        by_id = {name: captions[0] for name, captions in by_id.items()}
    ids = list(by_id) if references is None else _shared_ids(by_id, references, intersect)
    return {name: _one_caption(name, by_id[name]) for name in ids}


def is_timed_text(predictions: Mapping[str, Any], clips: References) -> bool:
    """Tell texts that hold the events of whole videos from the captions of annotated clips."""
    if not clips.segments or any(name in clips or not isinstance(text, str) for name, text in predictions.items()):
        return False
    timed = sum(
        bool(find_events(timed_text_of(text)).stretches) for text in DEFAULT_CLEANING(list(predictions.values()))
    )
    # Where each video is one clip, its id may name that clip.
    is_one_clip_each = len({segment.video for segment in clips.segments.values()}) == len(clips)
    return timed > is_one_clip_each * len(predictions) / 2


def _shared_ids(predictions: Mapping[str, Any], references: References, intersect: bool) -> list[str]:
    shared = [name for name in predictions if name in references]
    if are_rows(predictions) and are_rows(references) and len(predictions) != len(references) and not intersect:
        raise ValueError(
            f"There are {len(predictions)} predictions and references for {len(references)} rows. Without ids they are "
            "paired in order, so each row needs both. If no row has been lost, so that they still line up, "
            "intersect=True scores those that have both."
        )
    if len(shared) < len(predictions) and not (intersect and shared):
        extra = [name for name in predictions if name not in references]
        remedy = _remedy(predictions, references, len(shared))
        raise ValueError(
            f"{len(extra)} of {len(predictions)} predictions have no references: {some(extra)}. "
            f"The references have ids such as {some(list(references), 3)}. {remedy}"
        )
    if shared and len(shared) < len(references) and not intersect:
        unpredicted = [name for name in references if name not in predictions]
        warn(
            CoverageWarning,
            f"{len(unpredicted)} of {len(references)} clips with references have no prediction and are left out: "
            f"{some(unpredicted)}. The scores are not those of the whole set. Pass intersect=True if you mean that.",
        )
    return shared


def _remedy(predictions: Mapping[str, Any], references: References, shared: int) -> str:
    naming = "name the id fields (id_field in Python; --prediction-id-field and --reference-id-field)."
    if {segment.video for segment in references.segments.values()} & predictions.keys():
        return (
            "The predictions name whole videos, and no times were found in their text. If they are paragraphs, use the "
            "metric paragraph."
        )
    if are_rows(predictions) != are_rows(references):
        return f"One side has no ids, and the order of the other is not known to be the same. Add ids, or {naming}"
    if counts_rows(predictions) and shared < len(references):
        return f"The predictions' ids just count up, and may number rows and not clips. Check them, or {naming}"
    return "Pass intersect=True to score the rest." if shared else f"Check that the ids are spelled alike, or {naming}"


def _one_caption(name: str, prediction: Any) -> Any:
    if not isinstance(prediction, list | tuple):
        return prediction
    if len(prediction) != 1:
        raise ValueError(
            f"Clip {name!r} has {len(prediction)} predictions and must have one. Are predictions and references "
            "swapped? To score several captions of one clip, use metric.score()."
        )
    return prediction[0]


def match_videos(predictions: Mapping[Any, Any], references: AnyReferences, intersect: bool) -> dict[str, Any]:
    """Return the predictions of the videos that have references. All three protocols pass over the others."""
    by_id = with_ids_of(references, by_clip_id(predictions, "predictions"))
    matched = {video: events for video, events in by_id.items() if video in references}
    extra = [video for video in by_id if video not in matched]
    if not matched:
        raise ValueError(
            f"None of the {len(by_id)} predicted videos has references: {some(extra)}. The references have ids such as "
            f"{some(list(references), 3)}. Check that the ids are spelled alike, and name videos and not their events."
        )
    if isinstance(references, EventReferences):
        true = (events for video in matched for events in references[video])
        refuse_other_unit("The references", _usual_seconds(true), _usual_seconds(matched.values()))
    if extra and not intersect:
        warn(
            CoverageWarning,
            f"{len(extra)} of {len(by_id)} predicted videos have no references and are left out: {some(extra)}.",
        )
    return matched


def _usual_seconds(videos: Iterable[Any]) -> float:
    """The median length of the events. Anything that is none is left for the metrics to refuse."""
    events = (event for video in videos if isinstance(video, list | tuple) for event in video if is_event(event))
    times = (event[:2] for event in events if isinstance(event[0], Real) and isinstance(event[1], Real))
    return median([float(end) - float(start) for start, end in times] or [0.0])
