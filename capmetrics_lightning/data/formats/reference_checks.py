"""Refusing files of references that can be read, but would give a wrong score."""

import re
import unicodedata
from collections.abc import Sequence

from capmetrics_lightning.data.formats.records import Entry
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn

_MOST_CLIPS_WITH_ONE_TEXT = 9
_SAMPLE = 200
# An event cannot end so far beyond its video by rounding or by a slip.
_MOST_DURATIONS = 5


def check_references(entries: Sequence[Entry], source: str) -> None:
    """Raise a ``ValueError`` for what most of the file gets wrong, and for a clip that has two ids."""
    _check_spellings(list(dict.fromkeys(entry.clip for entry in entries)), source)
    captioned = [entry for entry in entries if entry.caption]
    if (
        len({entry.caption for entry in captioned}) == 1
        and len({entry.clip for entry in captioned}) > _MOST_CLIPS_WITH_ONE_TEXT
    ):
        raise ValueError(
            f"Every reference is {captioned[0].caption!r:.80}, which must be a prompt or a placeholder. If another "
            "field holds the references, name it with caption_field=."
        )
    sample = captioned[:: len(captioned) // _SAMPLE + 1]
    for test, problem in (
        (
            lambda entry: entry.span and entry.span[0] > entry.span[1],
            "events end before they start. Give each its start and then its end, and not its length",
        ),
        (
            lambda entry: entry.span and entry.duration and entry.span[1] > _MOST_DURATIONS * entry.duration,
            "events end long after their video does. Convert their times to seconds",
        ),
    ):
        found = list(filter(test, sample))
        if len(found) > len(sample) / 2:
            raise ValueError(f"As in {found[0].place}, most {problem}.")


def _check_spellings(ids: list[str], source: str) -> None:
    """The references of a clip would be divided among its spellings, and its prediction would meet only some."""
    spellings: dict[str, list[str]] = {}
    for name in ids:
        spellings.setdefault(_trimmed(name).casefold(), []).append(name)
    for names in (names for names in spellings.values() if len(names) > 1):
        if len(set(map(_trimmed, names))) < len(names) or not _are_codes(ids):
            raise ValueError(
                f"The ids {', '.join(map(ascii, names[:3]))} differ only in letter case, blanks or encoding. Spell "
                "them alike if they are one clip, and otherwise rename one."
            )
    if alike := [name for names in spellings.values() if len(names) > 1 for name in names]:
        warn(InputWarning, f"{source}: Ids that differ only in letter case count as separate clips: {some(alike)}.")


def _trimmed(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip()


def _are_codes(ids: list[str]) -> bool:
    """Tell ids such as YouTube's, in which case matters, from numbered names such as ``Video7``."""
    sample = ids[:_SAMPLE]
    mixed = {re.sub(r"\d+", "", name).casefold() for name in sample if name not in (name.lower(), name.upper())}
    return len(mixed) > len(sample) / 2
