"""Predicted events as the captions of annotated clips."""

from collections.abc import Mapping
from typing import Any

from capmetrics_lightning.data.event_clips import Segment
from capmetrics_lightning.data.events import ROUNDING_SECONDS, Event, check_events


def has_events(predictions: Mapping[str, Any]) -> bool:
    return any(
        isinstance(value, list | tuple) and value and isinstance(value[0], Event) for value in predictions.values()
    )


def captions_of_events(predictions: Mapping[str, Any], segments: Mapping[str, Segment]) -> dict[str, list[str]]:
    """Give each predicted event the id of the clip with the same times, or else an id that shows its own times."""
    if not segments:
        raise ValueError(
            "The predictions are timed events, but the references have no times to match them with. If they are "
            "paragraphs, use the metric paragraph."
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
