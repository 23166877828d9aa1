"""Finding the verdict in what a judge writes. All of it is pattern matching and ``json.loads``."""

import json
import re
from typing import Any

from capmetrics_lightning.judge.reply import Reply, Unreadable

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
_WITHOUT_BRACES = re.compile(r"""["']\w+["']\s*:""")
_FENCE = re.compile(r"```(?:json|python)?")
_LONGEST_EXPLANATION = 1000

# A verdict may follow a finished sentence or line. Inside a sentence it is only being talked about.
_BEFORE_AN_OBJECT = re.compile(r"(?:^|[\n.!?:])[\s*]{0,20}\Z")
_BEFORE_A_SCORE = re.compile(r"(?:^|[\n.!?])[\s*#-]{0,20}(?:(?:the|my|final|overall) ){0,2}\Z", re.IGNORECASE)
_NOTHING_MORE = re.compile(r"[\s*.$%}]*")
_NEW_LINE = re.compile(r"[ *.%\r]*\n")
_FINISHED = re.compile(r"""[.!]["'”)*]{0,3}\Z""")
_REFUSAL = re.compile(
    r"\b(?:sorry|apolog|I(?: must| have to)? (?:refuse|decline)"
    r"|I(?: can ?not| can.t| won.t| will not|(?: am|.m) (?:unable|not able|not going) to)"
    r"(?! (?:see|find|tell|confirm|verify|be sure)))",
    re.IGNORECASE,
)


def final_text(reply: Reply) -> str:
    """Return the reply without a reasoning model's drafts and without code fences."""
    return _FENCE.sub("\n", reply.text.rpartition("</think>")[2].partition("<think>")[0]).strip()


def find_object(reply: Reply, key: str) -> dict[str, Any] | None:
    """Return the reply's JSON object or Python dictionary, with its keys in lower case; None if it begins none.

    One that is unfinished, lacks the key or is only quoted makes the reply unreadable.
    """
    text = final_text(reply)
    text = f"{{{text}}}" if _WITHOUT_BRACES.match(text) else text
    if not (start := _OBJECT_START.search(text)):
        return None
    end = _end_of_object(text, start.start())
    try:
        found = json.loads(_FAULT.sub(_repaired, text[start.start() : end]), strict=False, object_pairs_hook=_members)
    except (ValueError, RecursionError):
        raise unreadable(reply, "has JSON that is unfinished or faulty") from None
    before, after = text[: start.start()], text[end:]
    if not (_BEFORE_AN_OBJECT.search(before) and _stands_apart(before, after)):
        raise unreadable(reply, "is not the one JSON object that was asked for")
    if key not in found and len(found) == 1 and isinstance(inner := next(iter(found.values())), dict):
        found = inner
    if key not in found:
        raise unreadable(reply, f"has no {key!r}")
    return dict(found)


def listed(reply: Reply, key: str) -> list[Any]:
    """Return the list under the key."""
    entries = (find_object(reply, key) or {}).get(key)
    if not isinstance(entries, list):
        raise unreadable(reply, f"has no list of {key}")
    return entries


def read_score(reply: Reply, lowest: int, highest: int, *, takes_any_number: bool = False) -> tuple[float, str]:
    """Return the score and the reason for it.

    Args:
        takes_any_number: Whether a finished reply in prose may have its score anywhere, and if nothing is called the
            score, the first number is taken for it.
    """
    if found := find_object(reply, "score"):
        score, reason, has_scale = found["score"], found.get("reason", ""), False
    else:
        reason = final_text(reply)
        score, has_scale = _score_in_prose(reply, reason, highest, takes_any_number)
    if isinstance(score, str) and re.fullmatch(NUMBER, score.strip()):
        score = float(score) if "." in score else int(score)
    # Asked for a percentage, some judges give a share: 0.95 and 1.0 are high, whereas 1 is low.
    if (lowest, highest) == (0, 100) and isinstance(score, float) and score <= 1 and not has_scale:
        score *= 100
    if isinstance(score, bool) or not isinstance(score, int | float) or not lowest <= score <= highest:
        raise unreadable(reply, f"has no score from {lowest} to {highest}")
    return float(score), one_line(reason)


def one_line(text: Any) -> str:
    """Return a part of a reply as it goes into an explanation."""
    return " ".join(str(text).split())[:_LONGEST_EXPLANATION]


def unreadable(reply: Reply, fault: str) -> Unreadable:
    return Unreadable(f"the reply {fault}: {reply.text!r:.120}")


def _score_in_prose(reply: Reply, text: str, highest: int, takes_any_number: bool) -> tuple[str, bool]:
    """Return the score as it is written, and whether its scale is written beside it."""
    named = list(SCORE.finditer(text))
    if len({float(one[1]) for one in named}) > 1:
        raise unreadable(reply, "has several scores")
    if any(one[2] and float(one[2]) != highest for one in named):
        raise unreadable(reply, f"has a score that is not out of {highest}")
    is_lenient = takes_any_number and _FINISHED.search(text) and not _REFUSAL.search(text)
    for one in named[-1:]:
        before, after = text[: one.start()], text[one.end() :]
        # G-VEval's prompts ask for the score between dollar signs.
        is_stated = _BEFORE_A_SCORE.search(before) or after.startswith("$")
        if is_lenient or (is_stated and _stands_apart(before, after)):
            return one[1], bool(one[2]) or after.startswith("%")
    if is_lenient and (first := re.search(NUMBER, text)):
        return first[0], False
    raise unreadable(reply, "has no score in the form that was asked for")


def _stands_apart(before: str, after: str) -> bool:
    """Return whether the text between these is a verdict: it ends the reply, or only finished remarks follow it."""
    if _REFUSAL.search(f"{before} {after}"):
        return False
    if _NOTHING_MORE.fullmatch(after):
        return True
    opens_the_reply = not before.strip(" *#") and _NEW_LINE.match(after)
    return bool(opens_the_reply and _FINISHED.search(after) and not (SCORE.search(after) or "{" in after))


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for mark in _STRING_OR_BRACE.finditer(text, start):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if not depth:
            return mark.end()
    return len(text)


def _repaired(fault: re.Match[str]) -> str:
    if fault[0] in _REPAIRS:
        return _REPAIRS[fault[0]]
    inner = re.sub(r'\\.|"', lambda mark: {"\\'": "'", '"': '\\"'}.get(mark[0], mark[0]), fault[0][1:-1])
    return f'"{inner}"'


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.strip().lower(): value for key, value in pairs}
    # One of them may be quoted from the caption.
    if any(members[key.strip().lower()] != value for key, value in pairs):
        raise ValueError("A key has several values.")
    return members
