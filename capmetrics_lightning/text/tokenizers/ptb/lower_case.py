"""Lower-casing as the oracle does it, which differs from Python's in where a capital sigma counts as final."""

import re

# The oracle's words end at kana and Chinese characters, but run on through digits and single marks of punctuation.
_LETTER = r"[^\W\d_\u3040-\u30ff\u4e00-\u9fff]"
_WORD = re.compile(
    rf"(?:{_LETTER}|[\d\u0300-\u036f]|(?<={_LETTER})[-_.'\u058a\u2010\u2011](?={_LETTER})|(?<=\d)[.,'](?=\d))+"
)


def lower_case(text: str) -> str:
    """Return the text in lower case, with ς for a Σ that is the last of several cased letters in its word."""
    if "Σ" in text:
        text = _WORD.sub(_mark_final_sigma, text).replace("Σ", "σ")
    return text.lower()


def _mark_final_sigma(match: re.Match[str]) -> str:
    before, sigma, after = match[0].rpartition("Σ")
    return f"{before}ς{after}" if sigma and _has_case(before) and not _has_case(after) else match[0]


def _has_case(text: str) -> bool:
    return any(character.islower() or character.istitle() for character in text)
