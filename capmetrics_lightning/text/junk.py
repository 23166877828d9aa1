"""The characters of a caption that a metric of words passes over, and that must not be free in a reward."""

import re
import unicodedata
from itertools import takewhile

from capmetrics_lightning.text.chat_templates import without_outer_tokens
from capmetrics_lightning.text.tokenizers.unicode_words import HAN_AND_KANA
from capmetrics_lightning.text.words import blank_markup

# Spaces do not end a gap, so that spreading marks out gains nothing.
_GAP = re.compile(r"[\W_]+")
_MOST_MARKS_IN_A_GAP = 4
_WORD_ON_ITS_OWN = re.compile(f"[{HAN_AND_KANA}]")
_NOT_IN_PROSE = "#@*_\\"
# Such as <12.5s>, with which some models tell when an event happens.
_TIME_TAG = re.compile(r"<\d{1,5}(?:[.:]\d{1,3}){0,2}s?>")


def share_without_junk(caption: str) -> float:
    """Return the share of the characters that are in words or are ordinary punctuation.

    The rest is tags, emoji and other symbols, and long runs of marks. White space does not count, and neither do the
    start and end tokens around the caption.
    """
    text = _TIME_TAG.sub("-", without_outer_tokens(caption)).replace("<unk>", "unk").replace("<UNK>", "unk")
    plain = blank_markup(text)
    gaps = list(_GAP.finditer(plain))
    marks = sum(min(_ordinary_marks(gap), _MOST_MARKS_IN_A_GAP) for gap in gaps)
    # Prose has far less than a mark a word, and a Chinese character or kana is a word.
    allowed = len(gaps) + len(_WORD_ON_ITS_OWN.findall(plain)) + _MOST_MARKS_IN_A_GAP
    junk = _size(text) - sum(map(str.isalnum, plain)) - sum(map(_accents, gaps)) - min(marks, allowed)
    return 1 - junk / _size(text) if junk else 1.0


def _accents(gap: re.Match[str]) -> int:
    """Count the accents, vowel signs and joiners that belong to the letter before the gap."""
    first = gap[0][:_MOST_MARKS_IN_A_GAP]
    return len(list(takewhile(lambda mark: mark in "\u200c\u200d" or unicodedata.category(mark)[0] == "M", first)))


def _ordinary_marks(gap: re.Match[str]) -> int:
    """Count punctuation, and signs such as "$" beside a number."""
    around = gap.string[max(0, gap.start() - 1) : gap.end() + 1]
    kinds = ("P", "Sc", "Sm") if any(map(str.isdigit, around)) else ("P",)
    return sum(
        mark in "°`" or (mark not in _NOT_IN_PROSE and unicodedata.category(mark).startswith(kinds)) for mark in gap[0]
    )


def junk_remark(share: float) -> str:
    """Return a line for the explanation, given ``share_without_junk``; or nothing."""
    return f"junk: tags and symbols are {1 - share:.1%} of the caption" if share < 1 else ""


def _size(text: str) -> int:
    return sum(map(len, text.split()))
