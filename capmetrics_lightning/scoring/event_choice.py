"""Whether a run is scored as captions or as timed events, and which videos of it."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from statistics import median
from typing import Any

from capmetrics_lightning.data.events import EventReferences, is_event
from capmetrics_lightning.data.events.batch import refuse_event_clips
from capmetrics_lightning.data.events.matching import advice_without_times, captions_of_events, has_events
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.pairing import refuse_other_unit, with_ids_of
from capmetrics_lightning.data.references import References
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.support.warning_types import CoverageWarning, warn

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
