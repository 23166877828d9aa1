"""Events that are written as JSON objects, wherever those stand and whether or not their list was finished."""

import re
from collections.abc import Iterator
from typing import Any

from capmetrics_lightning.data.formats.fields import first_value, plain_name
from capmetrics_lightning.data.formats.serialised import unpacked
from capmetrics_lightning.data.timed_text.times import (
    Evidence,
    Reading,
    Stretch,
    ends_of,
    is_time,
    joined,
    scale_of,
    value_of,
)
from capmetrics_lightning.support.escaping import replace_surrogates

_STARTS = ("start", "starttime", "startsec", "startseconds", "starttimestamp", "begin", "from")
_ENDS = ("end", "endtime", "endsec", "endseconds", "endtimestamp", "stop", "to")
_RANGES = ("timestamp", "timestamps", "segment", "time", "timerange", "timecode", "span", "interval")
_CAPTIONS = ("description", "caption", "sentence", "segmentdetailcaption", "event", "text", "summary")
_TIMES = (*_STARTS, *_ENDS, *_RANGES)

_AROUND = re.compile(r"```(?:json)?|^[\s,]{1,9}|[\[\]}]")
_TIME_KEY = re.compile(r"""["'](?:start|begin|from|time|segment|span|interval)[\w ]{0,12}["']\s?:""", re.IGNORECASE)
_FIRST_OBJECT = re.compile(r"""\{\s*["']""")
# The closing quotes are optional so that an unclosed string is scanned once.
_STRING_OR_BRACE = re.compile(r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|[{}]""")
_SYNTAX = re.compile(r"""[\s\[\]{},`]*(?:json[\s\[{]*)?(?:"events":[\s\[]*)?""")


def read_objects(text: str) -> Reading:
    if not (_TIME_KEY.search(text) and (first := _FIRST_OBJECT.search(text))):
        return Reading([])
    stretches: list[Stretch] = []
    words, broken, is_pure, done, opening = [], 0, True, 0, ""
    for start, stop in _objects(text, first.start()):
        if start < done or not _TIME_KEY.search(text, start, stop):
            continue
        content = unpacked(text[start:stop])
        fields = _flat(content) if isinstance(content, dict) else {}
        if (stretch := _stretch(fields)) is not None:
            opening = opening if stretches else text[: first.start()]
            stretches.append(stretch)
            words += [_encodable(one) for name, one in fields.items() if isinstance(one, str) and name not in _TIMES]
            is_pure &= _holds_no_more(fields) and bool(_SYNTAX.fullmatch(text, done, start))
            # A key may be repeated, of which only the last value is read.
            is_pure &= len(_STRING_OR_BRACE.findall(text, start, stop)) == 2 + len(fields) + _count_strings(fields)
            done = stop
        # It may be the times within an event that is yet to close.
        elif not text[max(start - 4, 0) : start].rstrip().endswith(":"):
            broken += 1
    # What follows may be an object that was cut off.
    around = [_AROUND.sub("", part).strip() for part in (opening, text[done:].partition("{")[0])]
    is_pure &= bool(_SYNTAX.fullmatch(text, done))
    outside = len(around[0]) + len(text) - done
    return Reading(stretches, broken, outside, joined([around[0], *words, around[1]]), is_pure, Evidence.SURE)


def _objects(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield where each object lies that is at most two deep, inner ones first, and last one that was cut off."""
    opened: list[list[int]] = []
    for mark in _STRING_OR_BRACE.finditer(text, start):
        if mark[0] == "{":
            opened.append([mark.start(), 1])
        elif mark[0] == "}" and opened:
            first, depth = opened.pop()
            if opened:
                opened[-1][1] = max(opened[-1][1], depth + 1)
            if depth <= 2:
                yield first, mark.end()
    if opened:
        yield opened[-1][0], len(text)


def _flat(content: dict[Any, Any]) -> dict[str, Any]:
    inner = [pair for value in content.values() if isinstance(value, dict) for pair in value.items()]
    return {plain_name(str(key)): value for key, value in (*inner, *content.items()) if not isinstance(value, dict)}


def _holds_no_more(fields: dict[str, Any]) -> bool:
    """Tell an object that has just its times and a caption."""
    counts = [len(fields.keys() & names) for names in (_STARTS, _ENDS, _RANGES, _CAPTIONS)]
    return counts in ([1, 1, 0, 1], [0, 0, 1, 1]) and sum(counts) == len(fields)


def _count_strings(fields: dict[str, Any]) -> int:
    values = (item for value in fields.values() for item in (value if isinstance(value, list) else [value]))
    return sum(isinstance(value, str) for value in values)


def _stretch(fields: dict[str, Any]) -> Stretch | None:
    texts = {name: value for name, value in fields.items() if isinstance(value, str)}
    others = [value for name, value in texts.items() if name not in _TIMES]
    caption = next((texts[name] for name in _CAPTIONS if name in texts), others[0] if len(others) == 1 else None)
    times: Any = [first_value(fields, *_STARTS), first_value(fields, *_ENDS)]
    if times[0] is None:
        times = first_value(fields, *_RANGES)
    if isinstance(times, str):
        times = ends_of(times) or ([times] if ":" in times else None)
    if not any(map(str.isalpha, caption or "")) or not isinstance(times, list | tuple) or len(times) not in (1, 2):
        return None
    written = [repr(time) if type(time) in (int, float) and abs(time) < 1e6 else time for time in times]
    written = [time.strip() if isinstance(time, str) else "" for time in written]
    if not all(map(is_time, written)):
        return None
    start, *end = map(value_of, written)
    return Stretch(start, end[0] if end else None, _encodable(caption or ""), scale_of(*written))


def _encodable(text: str) -> str:
    """A model may write one half of the escapes for an emoji."""
    return replace_surrogates(text).strip()
