"""Finding the verdict in what a judge writes. All of it is pattern matching and ``json.loads``."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from capmetrics_lightning.encoders.judge.reply import Reply, Unreadable

NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
# Unless the number is the reply, it counts only where something calls it the score.
SCORE = re.compile(
    rf"""(?:\b(?:score|rating)\b[\s"'*:=]{{0,9}}(?:(?:is|of)\b[\s*:]{{1,9}})?|\$(?={NUMBER}\$)|^(?={NUMBER}\W*$))"""
    rf"({NUMBER})(?![0-9eE]|\.[0-9]|\s?(?:[-–+*]|to)\s?[0-9])(?:\s?(?:/|out of)\s?({NUMBER}))?",
    re.IGNORECASE,
)

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_STRING_OR_BRACE = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_FAULT = re.compile(rf"{_STRING}|\b(?:True|False|None)\b|,(?=\s*[}}\]])|\}}(?=\s*\{{)", re.DOTALL)
_REPAIRS = {"True": "true", "False": "false", "None": "null", ",": "", "}": "},"}
_OBJECT_START = re.compile(r"""\{\s*["']""")
_FENCE = re.compile(r"```(?:json|python)?")
# It bounds the time that a reply of nothing but braces takes.
_MOST_OBJECTS = 40
_LONGEST_EXPLANATION = 1000


def final_text(reply: Reply) -> str:
    """Return the reply without a reasoning model's drafts and without code fences."""
    return _FENCE.sub("", reply.text.rpartition("</think>")[2].partition("<think>")[0]).strip()


def find_object(reply: Reply, key: str) -> dict[str, Any] | None:
    """Return the JSON object or Python dictionary that has the key, with its keys in lower case."""
    text = final_text(reply)
    found = [one for one in _objects(text) if key in one]
    if not found and not reply.is_cut:
        found = [one for one in _objects(f"{{{text}}}") if key in one]
    # One of them may be quoted from the caption.
    if any(one[key] != found[0][key] for one in found[1:]):
        raise unreadable(reply, f"has several values for {key!r}")
    return found[-1] if found else None


def listed(reply: Reply, key: str) -> list[Any]:
    """Return the list under the key."""
    entries = (find_object(reply, key) or {}).get(key)
    if not isinstance(entries, list):
        raise unreadable(reply, f"has no list of {key}")
    return entries


def read_score(reply: Reply, lowest: int, highest: int, *, takes_any_number: bool = False) -> tuple[float, str]:
    """Return the score and the reason for it.

    Args:
        takes_any_number: Whether, if nothing is called the score, the first number is taken for it.
    """
    text = final_text(reply)
    if found := find_object(reply, "score"):
        score, reason = found["score"], found.get("reason", "")
        score = float(score) if isinstance(score, str) and re.fullmatch(NUMBER, score.strip()) else score
    else:
        stated = list(SCORE.finditer(text))
        if any(one[2] and float(one[2]) != highest for one in stated):
            raise unreadable(reply, f"has a score that is not out of {highest}")
        if takes_any_number and not stated:
            stated = list(re.finditer(f"({NUMBER})", text))[:1]
        # A reply that was cut may end in the first digit of its score.
        scores = {float(one[1]) for one in stated if not (reply.is_cut and one.end() == len(text))}
        if len(scores) != 1:
            raise unreadable(reply, "has several scores" if scores else "has no score")
        score, reason = scores.pop(), text
    if isinstance(score, bool) or not isinstance(score, int | float) or not lowest <= score <= highest:
        raise unreadable(reply, f"has no score from {lowest} to {highest}")
    return float(score), one_line(reason)


def one_line(text: Any) -> str:
    """Return a part of a reply as it goes into an explanation."""
    return " ".join(str(text).split())[:_LONGEST_EXPLANATION]


def unreadable(reply: Reply, fault: str) -> Unreadable:
    return Unreadable(f"the reply {fault}: {reply.text!r:.120}")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    position = 0
    for _ in range(_MOST_OBJECTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        position, depth = start.start() + 1, 0
        for mark in _STRING_OR_BRACE.finditer(text, start.start()):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if not depth:
                with suppress(ValueError, RecursionError):
                    source = _FAULT.sub(_repaired, text[start.start() : mark.end()])
                    yield json.loads(source, strict=False, object_hook=_with_lower_case_keys)
                    position = mark.end()
                break


def _repaired(fault: re.Match[str]) -> str:
    if fault[0] in _REPAIRS:
        return _REPAIRS[fault[0]]
    inner = re.sub(r'\\.|"', lambda mark: {"\\'": "'", '"': '\\"'}.get(mark[0], mark[0]), fault[0][1:-1])
    return f'"{inner}"'


def _with_lower_case_keys(content: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in content.items()}
