"""What Meteor 1.5 does to English text under ``-norm``."""

import re
from collections.abc import Iterable

_LETTER = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_ALPHANUMERIC = f"{_LETTER}0-9"
_BLANK = r" \t\n\x0b\f\r"

_PLAIN = re.compile(r"[a-z0-9 ]*")
_SYMBOL = re.compile(rf"[^{_ALPHANUMERIC}{_BLANK}.,\-'`‘’]")
_PERIOD_RUN = re.compile(r"\.{2,}")
_HAS_LETTER = re.compile(f"[{_LETTER}]")
_TOKEN = re.compile(f"[^{_BLANK}]+")
_WORD = re.compile(f"[^{_BLANK}\u00a0\u2000-\u200a\u202f\u205f\u3000]+")
_QUOTES = (("`", "'"), ("‘", "'"), ("’", "'"), ("“", ' " '), ("”", ' " '), ("''", ' " '), ("–", "-"), ("--", "-"))

# These patterns consume their neighbours where a look-around would seem natural. Meteor's do, so that in "a-b-c" only
# the first hyphen goes.
_COMMAS = [re.compile(pattern) for pattern in ("([^0-9]),([^0-9])", "([0-9]),([^0-9])", "([^0-9]),([0-9])")]
_INNER_HYPHEN = re.compile(f"([{_ALPHANUMERIC}.])-([{_ALPHANUMERIC}])")
_APOSTROPHES = [
    (re.compile(f"([^{_LETTER}])'([^{_LETTER}])"), r"\1 ' \2"),
    (re.compile(f"([^{_ALPHANUMERIC}])'([{_LETTER}])"), r"\1 ' \2"),
    (re.compile(f"([{_LETTER}])'([^{_LETTER}])"), r"\1 ' \2"),
    (re.compile(f"([{_LETTER}])'([{_LETTER}])"), r"\1 '\2"),
    (re.compile("([0-9])'(s)"), r"\1 '\2"),
]


class Normalizer:
    """Splits punctuation off and lower-cases.

    Args:
        prefix_lines: Meteor's list of abbreviations that keep their period.

    >>> Normalizer([])("a man 's t-shirt at 10:30")
    ['a', 'man', "'", 's', 't', 'shirt', 'at', '10', ':', '30']
    """

    def __init__(self, prefix_lines: Iterable[str]) -> None:
        entries = [fields for line in prefix_lines if (fields := line.split()) and not fields[0].startswith("#")]
        self._before_numbers = {fields[0] for fields in entries if "#NUMERIC_ONLY#" in fields}
        self._before_anything = {fields[0] for fields in entries} - self._before_numbers

    def __call__(self, text: str) -> list[str]:
        """Return the words of ``text``."""
        if _PLAIN.fullmatch(text):
            return text.split()
        text = _PERIOD_RUN.sub(r" \g<0> ", _SYMBOL.sub(r" \g<0> ", f" {text} "))
        if "," in text:
            for pattern in _COMMAS:
                text = pattern.sub(r"\1 , \2", text)
        for old, new in _QUOTES:
            text = text.replace(old, new)
        if "-" in text:
            text = _INNER_HYPHEN.sub(r"\1 \2", text)
        if "'" in text:
            for pattern, replacement in _APOSTROPHES:
                text = pattern.sub(replacement, text)
        if "." in text:
            tokens = _TOKEN.findall(text)
            text = " ".join(map(self._settle_final_period, tokens, [*tokens[1:], " "]))
        return _WORD.findall(text.lower())

    def _settle_final_period(self, token: str, following: str) -> str:
        rest = token[:-1]
        if not token.endswith(".") or not rest.strip("."):
            return token
        if "." in rest and _HAS_LETTER.search(rest):
            return token.replace(".", "")
        if rest in self._before_anything or "a" <= following[0] <= "z":
            return token
        if rest in self._before_numbers and "0" <= following[0] <= "9":
            return token
        return f"{rest} ."
