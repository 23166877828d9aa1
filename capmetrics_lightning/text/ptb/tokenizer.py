"""Captions in, space-joined tokens out."""

import re
from collections.abc import Iterable

_TOKEN = re.compile(
    r"can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)|<[^\s<>]+>|[a-z]+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b"
    r"|(?:[a-z]\.){2,}|(?:mr|mrs|dr|st|etc)\.|\d*(?:[.,:]\d+)+|\w+(?:[-/]\w+|[.!?][a-z]\w*)*|[?!]{2,}|[^\s.?!,:;'`\"-]"
)
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}


def ptb_tokenize(captions: Iterable[str]) -> list[str]:
    """Return each caption's lower-case tokens, joined by spaces and without punctuation."""
    if isinstance(captions, str):
        raise TypeError("captions is a single string; pass a list of captions, such as [caption].")
    return [" ".join(_BRACKETS.get(token, token) for token in _TOKEN.findall(text.lower())) for text in captions]
