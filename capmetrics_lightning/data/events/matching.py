"""Predicted events as the captions of annotated clips."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from capmetrics_lightning.data.events import ROUNDING_SECONDS, Event, check_events
from capmetrics_lightning.data.references import References

# Data sets have one or two paragraphs a video. More texts than that are its sentences.
_MOST_PARAGRAPHS = 2


def has_events(predictions: Mapping[str, Any]) -> bool:
    """Tell events from captions. If every list is empty, a model has found no event at all."""
    lists = [value for value in predictions.values() if isinstance(value, list | tuple)]
    if lists and len(lists) == len(predictions) and not any(lists):
        return True
    return any(value and isinstance(value[0], Event) for value in lists)


def advice_without_times(references: Mapping[str, Sequence[str]] | None) -> str:
    """Name the metric for paragraphs only if the references can be paragraphs."""
    clips = list(islice((references or {}).values(), 100))
    if any(len(texts) > _MOST_PARAGRAPHS for texts in clips):
        return "Times are read from the fields start and end, timestamp, timestamps, segment or segments."
    return "If each is a paragraph about a whole video, use the metric paragraph."


def captions_of_events(predictions: Mapping[str, Any], references: References | None) -> dict[str, list[str]]:
    """Give each predicted event the id of the clip with the same times, or else an id that shows its own times."""
    segments = {} if references is None else references.segments
    if not segments:
        raise ValueError(
            "The predictions are timed events, but the references have no times to match them with. "
            + advice_without_times(references)
        )
    by_video: dict[str, list[str]] = {}
    for name, segment in segments.items():
        by_video.setdefault(segment.video, []).append(name)
    captions: dict[str, list[str]] = {}
    for video, events in predictions.items():
        for start, end, caption in check_events(events, f"video {video!r}"):
            gaps = {
                name: max(abs(segments[name].start - start), abs(segments[name].end - end))
                for name in by_video.get(video, ())
            }
            near = [name for name, gap in gaps.items() if gap <= ROUNDING_SECONDS]
            # Clips that have the same times take their predictions in order.
            clip = min(near, key=lambda one: (one in captions, gaps[one]), default=None)
            captions.setdefault(clip or f"{video} from {start:g} to {end:g} s", []).append(caption)
    return captions
