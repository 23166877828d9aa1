"""The events in what a language model writes."""

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.timed_text.finding import (
    SECONDS,
    checked_duration,
    checked_unit,
    find_in_unit,
    in_seconds,
)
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
