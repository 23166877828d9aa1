"""Whether a run is scored as captions or as timed events, and which videos of it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.data.events import EventReferences
from capmetrics_lightning.data.events.batch import refuse_event_clips
from capmetrics_lightning.data.events.matching import advice_without_times, captions_of_events, has_events
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.pairing import with_ids_of
from capmetrics_lightning.data.references import References
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.support.ids import by_clip_id, some

DEFAULT_EVENT_METRICS = ("dense", "soda_c")


def take_events(metrics: Sequence[CaptionMetric | type[CaptionMetric]]) -> bool:
    """Return whether the metrics score timed events. A report has one kind of sample, so all or none must."""
    timed = [metric.registry_name for metric in metrics if metric.takes_events]
    plain = [metric.registry_name for metric in metrics if not metric.takes_events]
    if timed and plain:
        raise ValueError(
            f"{timed[0]} scores the timed events of whole videos and {plain[0]} scores one caption a clip, so they "
            "cannot share a report. Score them one after the other."
        )
    return bool(timed)


def refuse_other_references(references: AnyReferences | None, metrics: Sequence[CaptionMetric]) -> None:
    """Raise if the references are of a kind that one of the metrics cannot use."""
    for metric in metrics:
        if metric.takes_events:
            refuse_event_clips(references, metric.name)
            if isinstance(references, References) and not getattr(metric, "takes_paragraphs", False):
                raise TypeError(
                    f"{metric.name} needs references with times, and these have none. "
                    + advice_without_times(references)
                )
        elif isinstance(references, EventReferences):
            raise TypeError(
                f"{metric.name} scores one caption a clip, but the references are the timed events of whole videos. "
                "Use dense, soda_c or paragraph, or read one file with References.load, which makes a clip of each "
                "event."
            )


def have_own_times(predictions: Mapping[Any, Any], references: References) -> bool:
    """Tell whether some predicted event is none of the references' clips, so that only the event metrics can serve."""
    by_id = by_clip_id(predictions, "predictions")
    if not (references.segments and has_events(by_id)):
        return False
    clips = captions_of_events(by_id, references)
    return not (clips and clips.keys() <= references.keys())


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
    if extra and not intersect:
        warnings.warn(
            f"{len(extra)} of {len(by_id)} predicted videos have no references and are left out: {some(extra)}.",
            stacklevel=3,
        )
    return matched
