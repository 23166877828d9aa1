"""The events in what a language model writes."""

from typing import Any

from capmetrics_lightning.data.events import Event, EventReferences
from capmetrics_lightning.data.events.batch import refuse_event_clips
from capmetrics_lightning.data.events.video_references import as_video_references
from capmetrics_lightning.data.timed_text.finding import (
    SECONDS,
    checked_duration,
    checked_unit,
    find_events,
    find_in_unit,
    in_seconds,
)
from capmetrics_lightning.data.timed_text.times import Scale
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING, timed_text_of


def parse_events(text: str, duration: float | None = None, unit: str | int = SECONDS) -> list[Event]:
    """Return the events of a model's text, in seconds; none if it has no times.

    Times may stand before or after each sentence or in JSON, as seconds, clock times or bins. Reasoning and special
    tokens are dropped first. An event that ends before it starts stays as it is.

    Args:
        text: One completion.
        duration: The video's length in seconds. Bins need it. Where only starts are given, the last event ends there,
            and without it has no length.
        unit: That of numbers which name none: ``"seconds"``, or a model's bins: ``"vtimellm"``, ``"vid2seq"``,
            ``"grounded_videollm"``, or the number that stands for the video's end, such as 100. Tokens such as
            ``<time=5>`` are an error unless it names bins.

    Example:
        >>> parse_events("2.5 - 9.0 seconds, A dog runs.")
        [Event(start=2.5, end=9.0, caption='A dog runs.')]
        >>> parse_events("<time=5> <time=40> A dog runs.", duration=198, unit="vid2seq")
        [Event(start=10.0, end=80.0, caption='A dog runs.')]
    """
    if not isinstance(text, str):
        raise TypeError(f"parse_events takes one completion as a string, not {text!r:.80}.")
    unit = checked_unit(unit)
    duration = checked_duration(duration, unit)
    found = find_in_unit(timed_text_of(DEFAULT_CLEANING(text)), unit)
    return [Event(*event) for event in in_seconds(found, duration, unit)]


def as_event_references(references: Any) -> EventReferences:
    """Return events, timed text by id, or files of either as an ``EventReferences``. Each text is an annotation."""
    found = as_video_references(references)
    if isinstance(found, EventReferences):
        return found
    refuse_event_clips(found, "A metric over events")
    return as_event_references({video: [_true_events(text, video) for text in found[video]] for video in found})


def _true_events(text: str, video: str) -> list[Event]:
    found = find_events(timed_text_of(DEFAULT_CLEANING(text)))
    if not found.stretches or found.scale > Scale.UNKNOWN or any(one.end is None for one in found.stretches):
        raise TypeError(
            f"Scoring events needs references with times, a start and an end in seconds, but those of {video!r} "
            f"are {text!r:.80}."
        )
    return [Event(*event) for event in in_seconds(found, None, SECONDS)]
