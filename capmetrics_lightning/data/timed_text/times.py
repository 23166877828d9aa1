"""How a time or a range is written, and what is read from a text."""

import re
from enum import IntEnum
from typing import NamedTuple

_NUMBER = r"\d{1,6}(?:\.\d{1,20})?"
CLOCK = r"\d{1,3}:[0-5]\d(?::[0-5]\d(?:,\d{3}(?!\d))?)?(?:\.\d{1,6})?"
UNIT = r" ?(?:(?:seconds?|secs?|s)\b|秒)"
BIN_TOKEN = r"<(?:time=)?\d{1,4}>"
TIME = rf"(?:{BIN_TOKEN}|<{_NUMBER}(?:{UNIT})?>|(?:{CLOCK}|{_NUMBER})(?![:.]?\d)(?:{UNIT})?)"
DASH = r"(?: {0,3}(?:--?>|[-–—~→]) {0,3}| to )"

_ONE = re.compile(TIME, re.IGNORECASE)
_RANGE = re.compile(rf"\[?(?:from )?({TIME}){DASH}({TIME})\]?", re.IGNORECASE)
_DIGITS = re.compile(rf"{CLOCK}|{_NUMBER}")
_HAS_UNIT = re.compile(rf":|\d{UNIT}", re.IGNORECASE)
_PADDED = re.compile(r"0\d")


class Scale(IntEnum):
    """What the way of writing tells of the unit."""

    SECONDS = 0
    UNKNOWN = 1
    # Whole numbers such as 05, as VTimeLLM counts its frames.
    LIKE_BINS = 2
    BINS = 3


class Stretch(NamedTuple):
    """An event with its numbers as they were written. A point in time has no ``end``."""

    start: float
    end: float | None
    caption: str
    scale: Scale


class Evidence(IntEnum):
    """How sure it is that numbers are the times of events."""

    NONE = 0
    # As in "is open from 9:00 to 17:30." They count beside better ones, or where bins are expected.
    DOUBTFUL = 1
    LIKELY = 2
    SURE = 3


class Reading(NamedTuple):
    """The events of a text.

    Attributes:
        broken: How many more were begun, but have no caption or no readable times.
        outside: How many characters stand before and after them.
        words: The text without its times.
        loses_nothing: Whether no word, and no loop of times, is lost in ``words``.
        times_come_last: Whether each follows its caption, as in an answer to a grounding question.
    """

    stretches: list[Stretch]
    broken: int = 0
    outside: int = 0
    words: str = ""
    loses_nothing: bool = False
    evidence: Evidence = Evidence.NONE
    times_come_last: bool = False

    @property
    def scale(self) -> Scale:
        return max((stretch.scale for stretch in self.stretches), default=Scale.SECONDS)


def joined(captions: list[str]) -> str:
    """Join captions so that each still ends a sentence."""
    return "".join(text + (" " if text[-1] in ".!?:," else "\n") for text in captions if text).rstrip()


def value_of(time: str) -> float:
    """Return the number in a match of ``TIME``. A clock's is in seconds."""
    *larger, seconds = _DIGITS.findall(time)[0].replace(",", ".").split(":")
    whole, _, fraction = seconds.partition(".")
    # Adding the fraction as text gives the very number that a file of seconds would hold.
    total = sum(int(part) * 60**power for power, part in enumerate([whole, *larger[::-1]]))
    return float(f"{total}.{fraction}")


def scale_of(*times: str) -> Scale:
    if any(map(_HAS_UNIT.search, times)):
        return Scale.SECONDS
    if all(re.fullmatch(BIN_TOKEN, time, re.IGNORECASE) for time in times):
        return Scale.BINS
    is_padded = all(len(time) == 2 for time in times) and any(map(_PADDED.fullmatch, times))
    return Scale.LIKE_BINS if is_padded else Scale.UNKNOWN


def is_time(text: str) -> bool:
    return bool(_ONE.fullmatch(text))


def ends_of(text: str) -> tuple[str, str] | None:
    """Return the two times of a text that is nothing but a range."""
    return (found[1], found[2]) if (found := _RANGE.fullmatch(text.strip())) else None
