"""The characters of a caption that a metric of words passes over, and that must not be free in a reward."""

import re
import unicodedata

from capmetrics_lightning.text.chat_templates import without_outer_tokens
from capmetrics_lightning.text.words import blank_markup

# Spaces do not end a gap, so that spreading marks out gains nothing.
_GAP = re.compile(r"[\W_]+")
_MOST_MARKS_IN_A_GAP = 4
_SIGNS_IN_PROSE, _NOT_IN_PROSE = "+=°`", "#@*_\\"


def share_without_junk(caption: str) -> float:
    """Return the share of the characters that are in words or are ordinary punctuation.

    The rest is tags, emoji and other symbols, and long runs of marks. White space does not count, and neither do the
    start and end tokens around the caption.
    """
    text = without_outer_tokens(caption).replace("<unk>", "unk").replace("<UNK>", "unk")
    plain = blank_markup(text)
    junk = _size(text) - _size(plain)
    for gap in _GAP.findall(plain):
        # Accents and vowel signs belong to their words, as do the joiners of Persian and Indian scripts.
        kinds = [(mark, unicodedata.category(mark)) for mark in gap if not mark.isspace()]
        ordinary = sum(
            mark not in _NOT_IN_PROSE and (kind[0] in "PM" or kind == "Sc" or mark in f"{_SIGNS_IN_PROSE}\u200c\u200d")
            for mark, kind in kinds
        )
        junk += len(kinds) - min(ordinary, _MOST_MARKS_IN_A_GAP)
    return 1 - junk / _size(text) if junk else 1.0


def junk_remark(share: float) -> str:
    """Return a line for the explanation, given ``share_without_junk``; or nothing."""
    return f"junk: tags and symbols are {1 - share:.1%} of the caption" if share < 1 else ""


def _size(text: str) -> int:
    return sum(map(len, text.split()))
