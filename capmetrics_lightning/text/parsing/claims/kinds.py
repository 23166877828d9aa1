"""What a claim or a statement is about, by the names that findings use."""

import re
from collections.abc import Iterator

from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.claims.reading import Claim
from capmetrics_lightning.text.parsing.claims.word_lists import (
    COLOR_FAMILIES,
    COUNTS,
    EMPTY_WORDS,
    GENERIC_WORDS,
    VAGUE_NOUNS,
)
from capmetrics_lightning.text.words import beginning_of, word_set

_KINDS = {"thing": "object", "property": "attribute", "color": "colour", "count": "count", "action": "action"}
_CAMERA_WORK = re.compile(
    r"""(?<!\bat\ )(?<!to\ )(?<!\bof\ )(?<!\bfrom\ )(?<!\btoward\ )(?<!\btowards\ )(?<!\bfacing\ )(?<!\bfaces\ )
    \bthe\ camera\b
    | \bclose[- ]?ups?\b | \bzoom\w*\ (?:in|out)\b | \bslow[- ]motion\b
    | \b(?:aerial|angle|long|medium|overhead|tracking|wide|wider)\ (?:shot|view)\b
    | \b(?:focus|perspective|scene|shot|video|view)\ (?:then\ )?
    (?:alternat|change|cut|fade|pan|return|shift|switch|transition)""",
    re.IGNORECASE | re.VERBOSE,
)
_FILM_SUBJECTS = word_set("camera focus perspective shot")
_EDITING = word_set("alternate cut fade open pan return switch wrap")
# They tell of the telling, or say nothing without another word.
_NOT_IN_THE_VIDEO = (
    (GENERIC_WORDS | EMPTY_WORDS | VAGUE_NOUNS | STOP_WORDS | _FILM_SUBJECTS)
    | word_set("beginning close conclude emphasize end follow have highlight include indicate reveal suggest up")
    | word_set("add alternate get keep maintain make narrative remain shift showcase transition try zoom")
)
_WORD = re.compile(r"[^\W_]+")


def tells_of_camera(text: str) -> bool:
    """Whether it tells how the video is shot or cut. To look at the camera is no camera work."""
    return bool(_CAMERA_WORK.search(text))


def kind_of(claim: Claim) -> str:
    # "The scene" and "the video" are too vague to be the subject of a claim.
    is_editing = not claim.subject and claim.predicate in _EDITING and bool(claim.link or not claim.object)
    is_camera_work = is_editing or (claim.subject in _FILM_SUBJECTS and claim.kind != "thing")
    return "camera" if is_camera_work else _KINDS.get(claim.kind, "other")


def kind_of_conflict(claim: Claim, rival: Claim) -> str:
    """Two actions of which neither is denied can only differ in who acts."""
    return "role" if claim.kind == "action" and claim.denied == rival.denied else kind_of(claim)


def word_of(claim: Claim) -> str:
    """Return the word that a claim adds to its subject, or the thing itself; nothing if it is a filler."""
    word = claim.predicate or claim.subject * (claim.kind == "thing")
    return "" if word in _NOT_IN_THE_VIDEO or kind_of(claim) == "camera" or not word.isalnum() else word


def kinds_by_wording(text: str, other: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the kinds of what a text says and another does not, each with its words, where no parser is at hand."""
    said = set(_WORD.findall(other.lower()))
    stems, numbers = set(map(beginning_of, said)), {COUNTS.get(word) for word in said} | {1}
    words: dict[str, list[str]] = {"colour": [], "count": [], "camera" if tells_of_camera(text) else "other": []}
    rest = list(words)[-1]
    for word in dict.fromkeys(_WORD.findall(text.lower())):
        if word in COUNTS:
            words["count"] += [word] * (COUNTS[word] not in numbers)
        elif beginning_of(word) not in stems and _NOT_IN_THE_VIDEO.isdisjoint((word, word.removesuffix("s"))):
            words["colour" if word in COLOR_FAMILIES else rest].append(word)
    found = {kind: tuple(own) for kind, own in words.items() if own}
    yield from (found or {rest: ()}).items()
