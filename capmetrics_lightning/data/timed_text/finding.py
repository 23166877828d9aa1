"""From a text to its events in seconds, or to its words without their times."""

import math
import re
from itertools import pairwise
from numbers import Real

from capmetrics_lightning.data.formats.fields import plain_name
from capmetrics_lightning.data.timed_text.marks import read_prose
from capmetrics_lightning.data.timed_text.objects import read_objects
from capmetrics_lightning.data.timed_text.times import DASH, UNIT, Evidence, Reading, Scale

Unit = str | int

SECONDS = "seconds"
# Into how many steps each model divides a video.
_STEPS = {"vtimellm": 100, "vid2seq": 99, "grounded_videollm": 300}
UNITS = f"{', '.join(map(repr, _STEPS))}, or the number that stands for the video's end"
# Every form has one of these, and few ordinary captions do.
_SIGN = re.compile(rf"[0-9](?:>|(?:{UNIT})?(?:{DASH}|, ?| and | ?\| ?)[0-9])", re.IGNORECASE)


def checked_unit(unit: Unit) -> Unit:
    """Return a unit in its one spelling."""
    if isinstance(unit, str) and unit.isdecimal():
        unit = int(unit)
    if type(unit) is int and unit > 0:
        return unit
    for name in (SECONDS, *_STEPS):
        if isinstance(unit, str) and plain_name(unit) == plain_name(name):
            return name
    raise ValueError(f"unit must be {SECONDS!r}, {UNITS}, not {unit!r:.80}.")


def may_have_times(text: str) -> bool:
    """A quick look, which every batch and reward step takes."""
    has_digits = any(map(text.__contains__, "0123456789"))
    return "<TIME_" in text or (has_digits and (":" in text or bool(_SIGN.search(text))))


def find_events(text: str, least: Evidence = Evidence.LIKELY) -> Reading:
    """Return what the text holds, in JSON or else in prose."""
    if not may_have_times(text):
        return Reading([])
    found = read_objects(text)
    found = found if found.stretches else read_prose(text)
    return found if found.evidence >= least else Reading([])


def find_in_unit(text: str, unit: Unit) -> Reading:
    """Where bins are expected, bare numbers at the end of a sentence are times too."""
    return find_events(text, Evidence.LIKELY if unit == SECONDS else Evidence.DOUBTFUL)


def in_seconds(found: Reading, duration: float | None, unit: Unit) -> list[tuple[float, float, str]]:
    """Return each start, end and caption. Bins need the duration, at which the last of some points ends too."""
    if unit == SECONDS and found.scale is Scale.BINS:
        raise ValueError(f"The times are bins and not seconds. Name their unit: {UNITS}.")
    events, points = [], []
    for start, end, caption, scale in found.stretches:
        if unit != SECONDS and scale is not Scale.SECONDS:
            assert duration is not None
            steps = _STEPS[unit] if isinstance(unit, str) else unit
            # Its authors count the last frame in when they score dense captions, and not for grounding.
            last = unit == "vtimellm" and not found.times_come_last
            start, end = start * duration / steps, None if end is None else (end + last) * duration / steps
        if end is None:
            points.append((start, caption))
        else:
            events.append((start, end, caption))
    points.sort(key=lambda point: point[0])
    if points:
        points.append((max(points[-1][0], duration or 0), ""))
    return events + [(start, end, caption) for (start, caption), (end, _) in pairwise(points)]


def checked_duration(duration: float | None, unit: Unit) -> float | None:
    if duration is None and unit == SECONDS:
        return None
    if isinstance(duration, bool) or not isinstance(duration, Real) or not 0 < float(duration) < math.inf:
        raise ValueError(f"duration must be the video's length in seconds, which bins need, not {duration!r:.80}.")
    return float(duration)


def without_times(text: str, *, keeps_all_words: bool = False) -> str:
    """Return the words of a text that surely is timed, and any other text as it is.

    With ``keeps_all_words``, so is JSON that holds more than times and captions, and a loop of times.
    """
    found = find_events(text, Evidence.SURE)
    return found.words if found.stretches and (found.loses_nothing or not keeps_all_words) else text
