"""Times before or after the sentences of prose, and telling them from the numbers of an ordinary caption."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from capmetrics_lightning.data.timed_text.times import (
    BIN_TOKEN,
    CLOCK,
    DASH,
    TIME,
    Evidence,
    Reading,
    Scale,
    Stretch,
    joined,
    scale_of,
    value_of,
)

_DIGIT_NAMES = ["ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE"]
_DIGITS = {name: str(digit) for digit, name in enumerate(_DIGIT_NAMES)} | {"DOT": "."}
_DIGIT_TOKEN = re.compile(rf"<TIME_({'|'.join(_DIGITS)})>(?: (?=<TIME_))?")
_GAP = r"[ *_]{0,3}:[\s*_]{0,12}"
_FORMS = {
    "labelled": rf"start(?:[ _]?time)?{_GAP}({TIME})[\s,;.*|-]{{1,12}}end(?:[ _]?time)?{_GAP}({TIME})",
    "tokens": rf"({BIN_TOKEN}) ?({BIN_TOKEN})(?! ?{BIN_TOKEN})",
    "range": rf"(?:from )?({TIME})(?:{DASH}| ?\| ?|(?(bracket), ?|(?!)))({TIME})",
    "between": rf"between ({TIME}) and ({TIME})",
    "point": rf"(?:at )?({CLOCK})()(?![:.]?\d| ?[ap]\.?m\b)",
}
_MARK = re.compile(
    r"(?:(?<![a-z\d])(?<!\d[.,:])|(?=[<(\[]))(?P<bracket>[(\[] ?)?"
    f"(?:{'|'.join(f'(?P<{name}>{form})' for name, form in _FORMS.items())})"
    r"(?(bracket) ?[)\]])",
    re.IGNORECASE,
)
# What may stand between the end of a sentence and the times of the next: a bullet, a number, "Scene 2:".
_OPENING = re.compile(
    r"""(?:\0|\n|[.!?:;。！？]["'”)]?)(?P<own>[ \t*_#•>|-]{0,12}(?:(?<=\s)\d{1,3}[.)][ *_]{1,6})?"""
    r"(?:(?:event|scene|segment|shot|clip|step|time|timestamp)(?: ?\d{1,3})?[ *_:.-]{1,6})?)\Z",
    re.IGNORECASE,
)
# Words that belong to the times after them: "Then, from 5 to 9 seconds," and "Opening scene (0:00 - 0:05):".
_LINKING = re.compile(r"(?:\0|\n|[.!?])\s(?P<own>(?:[a-z]{1,12} ){0,3}[a-z]{1,12}, )\Z", re.IGNORECASE)
_TITLE = re.compile(r"[\0\n](?P<own>[ \t*#•-]{0,8}(?:\d{1,3}\. )?[^\n\0.!?()]{1,40})\Z")
_TIME_LABEL = re.compile(r"[ \t*#•-]{0,8}(?:time(?:stamp| range)?s?[ *]{0,2}:[ *]{0,3})?\Z", re.IGNORECASE)
_FAILED_TIMES = re.compile(r"\n[^\w\n]{0,6}(?:[\d.:]{1,12} ?- ?|[^\w\n]{0,6}- ?[\d.:]{1,12} ?)(?:seconds|[,:])")
_ITEM_NUMBER = re.compile(r"(?:(?<=\n)|(?<=[.!?:] )|\A) {0,8}\d{1,3}(?:[.)]\s{0,8}|\r?\n)\Z")
# A limit on tokens may have cut the next times short.
_UNFINISHED = re.compile(
    r"(?<=[.!?\n])\s{1,4}(?:from )?[\[(<]?\d[\d\s:.>-]{0,24}(?:to[\d\s:.<]{0,12})?\Z", re.IGNORECASE
)
_SEPARATOR = re.compile(r"[ \t*_]{0,6}(?:[,:|，：]|[-–—](?!\d))?[\s*_-]{0,12}")
_LABEL = re.compile(r"(?:description|caption|event)[*_]{0,2}:[\s*_]{0,12}", re.IGNORECASE)
_CLOSING = re.compile(r"[*_]{0,2}(?:[.;!](?=\s|\Z)|[ \t\r]{0,8}(?=\n|\Z))")
_WITHIN_A_SENTENCE = re.compile(r"\b(?:for|in|of|about|every|after|at|by|to|and|within|around) \Z", re.IGNORECASE)
_STRAY_TOKEN = re.compile(r"<time=\d{1,4}>")
_FROM_THE_START = re.compile(r"00?:")
_YEAR = re.compile(r"[12]\d{3}s?|[2-9]0s")
_LETTER = re.compile(r"[^\W\d_]")
_SENTENCE_END = re.compile(r"[.!?]\s+\w")
_NEAR = 64
_LONGEST_OPENING = 1000


class _Mark(NamedTuple):
    start: int
    stop: int
    times: tuple[str, str]
    evidence: Evidence
    # Words that stand with the times, and belong to no caption.
    title: str = ""


def read_prose(text: str) -> Reading:
    """Return the events of the one layout that fits the text best."""
    text = _DIGIT_TOKEN.sub(lambda token: _DIGITS[token[1]], text)
    found = list(_MARK.finditer(text))
    ranges, points = ([one for one in found if bool(one["point"]) == is_point] for is_point in (False, True))
    leading, trailing = _alike(_leading(text, ranges)), _alike(_trailing(text, ranges))
    choices = [trailing, leading] if ranges and _opens_with_a_caption(text, ranges) else [leading, trailing]
    marks = max(
        [*choices, _alike(_leading(text, points))],
        key=lambda marks: (_evidence(marks) > Evidence.DOUBTFUL, bool(marks and marks[0].times[1]), len(marks)),
    )
    are_last = marks is trailing
    edges = [0, *(edge for mark in marks for edge in mark[:2]), len(text)]
    if marks and (unfinished := _UNFINISHED.search(text, max(marks[-1].stop, len(text) - _NEAR))):
        edges[-1] = unfinished.start()
    pieces = [_tidy(text[start:stop]) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    captions = [_last_line(piece) for piece in pieces[:-1]] if are_last else pieces[1:]
    if len(captions) > 1 and not any("\n\n" in caption for caption in captions[:-1]):
        # A closing remark follows a blank line.
        captions[-1] = _tidy(captions[-1].partition("\n\n")[0])
    stretches = [
        Stretch(value_of(start), value_of(end) if end else None, caption, scale_of(start, end or start))
        for (start, end), caption in zip((mark.times for mark in marks), captions, strict=True)
        if _LETTER.search(caption)
    ]
    evidence = _evidence(marks) if stretches else Evidence.NONE
    is_paragraph = _LETTER.search(pieces[-1]) or any(map(_SENTENCE_END.search, captions))
    if are_last and is_paragraph and sum(mark.evidence is Evidence.SURE for mark in marks) < 1 + bool(pieces[-1]):
        # Some sentences of a paragraph may tell of a timer.
        evidence = min(evidence, Evidence.DOUBTFUL)
    titles = ["", *(_tidy(mark.title) for mark in marks)]
    words = joined([part for pair in zip(titles, pieces, strict=True) for part in pair])
    broken = len(marks) - len(stretches) + sum(len(_FAILED_TIMES.findall(caption)) for caption in captions)
    outside = sum(map(len, pieces)) - sum(map(len, captions))
    # A limit on tokens may have taken the last caption. Times that stand for nothing else are a loop.
    return Reading(stretches, broken, outside, words, len(marks) <= len(stretches) + 1, evidence, are_last)


def _opens_with_a_caption(text: str, ranges: list[re.Match[str]]) -> bool:
    """Tell whether times come last, where they could stand before their captions just as well."""
    opening = _TIME_LABEL.sub("", text[max(ranges[0].start() - _LONGEST_OPENING, 0) : ranges[0].start()]).strip()
    is_closed = not _LETTER.search(text, ranges[-1].end())
    return bool(_LETTER.search(opening)) and not opening.endswith(":") and (is_closed or bool(_LABEL.search(opening)))


def _last_line(piece: str) -> str:
    line = _tidy(re.sub(r"^\W{0,4}\d{1,3}[.)] ", "", piece.rpartition("\n")[2]))
    return line[label.end() :] if (label := _LABEL.match(line)) else line


def _leading(text: str, found: list[re.Match[str]]) -> Iterator[_Mark]:
    reached = math.inf
    for one in found:
        before = text[max(one.start() - _NEAR, 0) : one.start()]
        before = before if one.start() > _NEAR else f"\0 {before}"
        opening, separator = _OPENING.search(before), _SEPARATOR.match(text, one.end())
        assert separator
        stop = label.end() if (label := _LABEL.match(text, separator.end())) else separator.end()
        is_apart = bool(separator[0].strip(" *_") or one["bracket"] or text[stop : stop + 1].isupper())
        evidence = _evidence_before(one, separator[0], is_apart)
        ends_line, title = "\n" in separator[0], None
        if opening and (
            (ends_line and opening[0][0] in ".!?" and "\n" not in opening[0]) or (one["point"] and opening[0][0] == ":")
        ):
            # The times close a sentence, or something reads "00:15".
            opening = None
        elif not opening and one["bracket"] and (ends_line or ":" in separator[0]):
            opening = title = _TITLE.search(before)
        elif not opening and one[0].startswith("from") and "," in separator[0]:
            opening = title = _LINKING.search(before)
        # A model may leave out its full stops. "Stir for 5 - 10 seconds, then" is no new event.
        start, end = _times(one)
        is_next = reached < math.inf and (_is_precise(one) or value_of(start) >= reached)
        goes_on = end and is_next and evidence > Evidence.DOUBTFUL and not _WITHIN_A_SENTENCE.search(before)
        if evidence and (opening or goes_on or one["labelled"] or one["tokens"]):
            reached = value_of(end or start)
            first = max(one.start() - len(opening["own"] if opening else ""), 0)
            number = _ITEM_NUMBER.search(text, max(first - _NEAR, 0), first)
            yield _Mark(
                number.start() if number else first, stop, (start, end), evidence, title["own"] if title else ""
            )


def _evidence_before(one: re.Match[str], separator: str, is_apart: bool) -> Evidence:
    start, end = _times(one)
    if one["point"]:
        is_stated = is_apart or len(start) > len("00:00")
        return Evidence(is_stated * (Evidence.LIKELY if _FROM_THE_START.match(start) else Evidence.DOUBTFUL))
    if one["labelled"] or _is_precise(one):
        return Evidence.SURE
    if not is_apart:
        return Evidence.NONE
    if _YEAR.fullmatch(start) and _YEAR.fullmatch(end):
        return Evidence.DOUBTFUL if len(start) == len("20s") else Evidence.NONE
    if ":" in start:
        # "From 9:00 to 17:30, the shop is open."
        return Evidence.DOUBTFUL if one[0][0].isalpha() else Evidence.LIKELY
    if scale_of(start, end) is Scale.SECONDS or (scale_of(start, end) is Scale.LIKE_BINS and one[0][0].isalpha()):
        return Evidence.SURE
    is_set_off = one[0][0].isalpha() or one["bracket"] or ":" in separator or "." in start + end
    return Evidence.LIKELY if is_set_off and value_of(start) < value_of(end) else Evidence.DOUBTFUL


def _trailing(text: str, found: list[re.Match[str]]) -> Iterator[_Mark]:
    for one in found:
        closing, (start, end) = _CLOSING.match(text, one.end()), _times(one)
        line = text[max(one.start() - _NEAR, 0) : one.start()].rpartition("\n")[2]
        label = _TIME_LABEL.fullmatch(line)
        is_below = bool(label and (one["labelled"] or ":" in line))
        if not (closing or one["bracket"]) or not (is_below or _LETTER.search(line)) or _WITHIN_A_SENTENCE.search(line):
            continue
        scale = scale_of(start, end)
        if one["labelled"] or is_below or start.startswith("<") or (one["bracket"] and scale is Scale.SECONDS):
            # Within a sentence it may be an aside, and "(20s-30s)" tells an age.
            is_doubtful = not closing or (_YEAR.fullmatch(start) and _YEAR.fullmatch(end))
            is_sure = one["labelled"] or _is_precise(one)
            evidence = Evidence.DOUBTFUL if is_doubtful else Evidence.SURE if is_sure else Evidence.LIKELY
        elif _is_precise(one) or scale is Scale.LIKE_BINS or (scale is Scale.SECONDS and ":" not in start):
            is_named = one[0][0].isalpha() or line.rstrip().endswith((",", ".", ":"))
            evidence = Evidence.LIKELY if is_named and value_of(start) <= value_of(end) else Evidence.DOUBTFUL
        elif (one[0][0].isalpha() or one["bracket"]) and not _YEAR.fullmatch(start):
            evidence = Evidence.DOUBTFUL
        else:
            continue
        yield _Mark(one.start() - len(line) * is_below, closing.end() if closing else one.end(), (start, end), evidence)


def _is_precise(one: re.Match[str]) -> bool:
    """Tell times that no ordinary sentence has: tokens, a clock at its first minute, seconds with decimals."""
    start, end = _times(one)
    has_decimals = "." in start and "." in end and scale_of(start, end) is Scale.SECONDS
    return start.startswith("<") or has_decimals or bool(_FROM_THE_START.match(start))


def _times(one: re.Match[str]) -> tuple[str, str]:
    first = next(_MARK.groupindex[name] for name in _FORMS if one[name])
    return one[first + 1], one[first + 2]


def _alike(found: Iterator[_Mark]) -> list[_Mark]:
    """Beside better marks, a doubtful one counts if it is written as they are."""
    marks = list(found)
    shapes = {_shape(mark) for mark in marks if mark.evidence > Evidence.DOUBTFUL}
    return [mark for mark in marks if not shapes or _shape(mark) in shapes]


def _shape(mark: _Mark) -> tuple[bool, bool]:
    return ":" in mark.times[0], scale_of(*mark.times) is Scale.SECONDS


def _evidence(marks: list[_Mark]) -> Evidence:
    """Several marks bear one another out if they start with the video or count its seconds."""
    best = max((mark.evidence for mark in marks), default=Evidence.NONE)
    if best is not Evidence.LIKELY or len(marks) == 1:
        return best
    first, scale = marks[0].times[0], scale_of(*marks[0].times)
    is_timeline = _FROM_THE_START.match(first) if ":" in first else scale is not Scale.UNKNOWN or not value_of(first)
    return Evidence.SURE if is_timeline else best


def _tidy(piece: str) -> str:
    return _STRAY_TOKEN.sub("", piece).replace("**", "").strip(" \t\r\n,;*•|#-–—")
