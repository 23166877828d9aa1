"""Parsing JSON and JSON Lines so that nothing is lost on the way."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from capmetrics_lightning.data.limits import MAX_JSON_DEPTH

# The closing quote is optional so that an unclosed string is scanned once, and not again from each escaped quote.
_ALL_BUT_BRACKETS = re.compile(r'(?:"[^"\\]*(?:\\.[^"\\]*)*"?|[^"\[\]{}]+)', re.DOTALL)
_BLANKS = re.compile(r"\s*")


class RepeatedKeys(dict[str, Any]):
    """An object in which a key occurs more than once. ``pairs`` has all its items, and ``repeated`` those keys."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs
        self.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]


def parse_documents(text: str) -> list[tuple[int, Any]]:
    """Return each top-level value with the line in which it starts: one for JSON, many for JSON Lines."""
    brackets = _ALL_BUT_BRACKETS.sub("", text)
    if any(depth > MAX_JSON_DEPTH for depth in accumulate(1 if mark in "[{" else -1 for mark in brackets)):
        raise ValueError(f"The JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels.")
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    documents, line, counted = [], 1, 0
    start = _after_blanks(text, 0)
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            found = f"at {text[error.pos : error.pos + 30]!r}" if text[error.pos :].strip() else "where the file ends"
            raise ValueError(
                f"Line {error.lineno}, column {error.colno} is not valid JSON: {error.msg.removesuffix(' at')}, "
                f"{found}. JSON has double quotes, no comments and no comma before a closing bracket."
            ) from None
        documents.append((line, value))
        start = _after_blanks(text, end)
    return documents


def _after_blanks(text: str, position: int) -> int:
    blanks = _BLANKS.match(text, position)
    return blanks.end() if blanks else position


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else RepeatedKeys(pairs)
