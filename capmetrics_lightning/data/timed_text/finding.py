"""From a text to its events in seconds, or to its words without their times."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

from capmetrics_lightning.data.formats.fields import plain_name
from capmetrics_lightning.data.timed_text.marks import Evidence, joined, read_prose
from capmetrics_lightning.data.timed_text.objects import read_objects
from capmetrics_lightning.data.timed_text.times import DASH, UNIT, Scale, Stretch

Unit = str | int

SECONDS = "seconds"
# Into how many steps each model divides a video.
_STEPS = {"vtimellm": 100, "vid2seq": 99, "grounded_videollm": 300}
UNITS = f"{', '.join(map(repr, _STEPS))}, or the number that stands for the video's end"
# Every form has one of these, and few ordinary captions do.
_SIGN = re.compile(rf"[0-9](?:>|(?:{UNIT})?(?:{DASH}|, ?| and )[0-9])", re.IGNORECASE)
_SAMPLE = 200
_LETTER = re.compile(r"[^\W\d_]")


class Found(NamedTuple):
    """The events of a text.

    Attributes:
        broken: How many more were begun, but have no caption or no readable times.
        times_come_last: Whether each follows its caption, as in an answer to a grounding question.
    """

    stretches: list[Stretch]
    broken: int = 0
    times_come_last: bool = False

    @property
    def scale(self) -> Scale:
        return max((stretch.scale for stretch in self.stretches), default=Scale.SECONDS)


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


def find_events(text: str, least: Evidence = Evidence.LIKELY) -> Found:
    """Return what the text holds, in JSON or else in prose."""
    if not may_have_times(text):
        return Found([])
    stretches, broken, _ = read_objects(text)
    are_last = False
    if not stretches:
        stretches, _, evidence, are_last = read_prose(text)
        stretches = stretches if evidence >= least else []
    kept = [stretch for stretch in stretches if _LETTER.search(stretch.caption)]
    return Found(kept, broken + len(stretches) - len(kept), are_last)


def find_in_unit(text: str, unit: Unit) -> Found:
    """Where bins are expected, bare numbers at the end of a sentence are times too."""
    return find_events(text, Evidence.LIKELY if unit == SECONDS else Evidence.DOUBTFUL)


def in_seconds(found: Found, duration: float | None, unit: Unit) -> list[tuple[float, float, str]]:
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


def reference_events(texts: Sequence[str], owners: Sequence[str]) -> list[list[tuple[float, float, str]]]:
    """Return the events of each reference if most of them are timed text, and otherwise nothing."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    if 2 * sum(bool(find_events(text).stretches) for text in sample) <= len(sample):
        return []
    found = list(map(find_events, texts))
    for one, text, owner in zip(found, texts, owners, strict=True):
        if one.broken or not one.stretches or one.scale > Scale.UNKNOWN or any(end is None for _, end, *_ in one[0]):
            raise ValueError(
                f"Most references have times in their text, but that of {owner} does not give each event a start and "
                f"an end in seconds: {text!r:.80}. Give the events their times in the fields start and end."
            )
    return [in_seconds(one, None, SECONDS) for one in found]


def checked_duration(duration: float | None, unit: Unit) -> float | None:
    if duration is None and unit == SECONDS:
        return None
    if isinstance(duration, bool) or not isinstance(duration, Real) or not 0 < float(duration) < math.inf:
        raise ValueError(f"duration must be the video's length in seconds, which bins need, not {duration!r:.80}.")
    return float(duration)


def without_times(text: str, *, keeps_all_words: bool = False) -> str:
    """Return the captions of a text that surely is timed, and any other text as it is.

    With ``keeps_all_words``, JSON stays as it is if it holds more than times and captions.
    """
    if not may_have_times(text):
        return text
    stretches, _, is_pure = read_objects(text)
    if stretches:
        return text if keeps_all_words and not is_pure else joined([stretch.caption for stretch in stretches])
    _, words, evidence, _ = read_prose(text)
    return words if evidence is Evidence.SURE else text
