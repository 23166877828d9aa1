"""From one record, which is a JSON object or a row of a table, to its captions."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from capmetrics_lightning.data.formats.conversations import answer_of, is_conversation
from capmetrics_lightning.data.formats.fields import Fields, Wanted, find_fields
from capmetrics_lightning.data.formats.json_text import RepeatedKeys
from capmetrics_lightning.data.formats.serialised import unpacked
from capmetrics_lightning.data.timed_text.times import Scale, ends_of, is_time, scale_of, value_of
from capmetrics_lightning.support.ids import some

# A record, after the words that say where it is, such as "line 7".
PlacedRecord = tuple[str, Any]

_SPREADSHEET_DAMAGE = re.compile(r"#(NAME\?|REF!|VALUE!|N/A)|\d[.,]\d+E\+\d\d")
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")


class Entry(NamedTuple):
    """One caption of a file.

    Attributes:
        clip: The id of the clip, or of the video if there is a ``span``.
        place: Where it stands, for messages.
        caption: None where the file lists the clip without one.
        span: Start and end in seconds.
        position: In a video's list of events, which tells apart events that have the same times.
        fields: The keys or columns of the record that hold its captions.
        record: Where the file is a list of records, the one that it comes from.
        is_empty_list: Whether the clip has ``[]`` and not ``null``.
        is_listed: Whether the caption is an item of a list.
    """

    clip: str
    place: str
    caption: str | None = None
    span: tuple[float, float] | None = None
    split: str | None = None
    language: str | None = None
    duration: float | None = None
    position: int | None = None
    fields: tuple[str, ...] = ()
    record: dict[str, Any] | None = None
    is_empty_list: bool = False
    is_listed: bool = False


def row_id(number: int) -> str:
    """Return the id of a row that has none. It is no bare number, which could meet another file's real ids."""
    return f"row {number}"


def is_row_id(name: str) -> bool:
    return bool(re.fullmatch(r"row [0-9]{1,9}", name))


def fields_of(record: Any, wanted: Wanted, place: str) -> Fields:
    """Check that a value is a record, and return its fields."""
    if not isinstance(record, dict):
        raise ValueError(f"In {place}, there is {record!r:.80} where an object with an id and a caption should be.")
    if isinstance(record, RepeatedKeys):
        raise ValueError(
            f"In {place}, one object has the key {some(record.repeated)} more than once. Keep one of each."
        )
    return find_fields(tuple(record), wanted)


def read_id(value: Any, place: str) -> str:
    """Return an id as a string. Tables that have been through pandas hold 7.0 for 7."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) not in (str, int) or value == "":
        raise ValueError(f"In {place}, the id is {value!r:.80}, but must be an integer or a string that is not empty.")
    if _SPREADSHEET_DAMAGE.fullmatch(str(value)):
        raise ValueError(f"In {place}, a spreadsheet has turned the id into {value!r}. Restore it from the original.")
    return str(value)


def record_entries(
    record: Any, wanted: Wanted, place: str, split: str | None = None, clip: str | None = None
) -> Iterator[Entry]:
    """Read a record, which names its own clip unless ``clip`` does."""
    fields = fields_of(record, wanted, place)
    clip = clip or read_id(record[fields.id_key(wanted, place)], place)
    if _is_msvd(fields):
        seconds = [read_seconds(record[fields.by_name[name]], place) for name in ("start", "end")]
        if not all(time.is_integer() for time in seconds):
            raise ValueError(f"In {place}, Start and End are {seconds}, but MSVD's are whole seconds, as in 1200.")
        clip = "_".join([clip, *(str(int(time)) for time in seconds)])
    return _object_entries(record, wanted, Entry(clip, place, split=split, record=record))


def value_entries(value: Any, wanted: Wanted, owner: Entry) -> Iterator[Entry]:
    """Read whatever a file has for one clip: a caption, an object or a list of either."""
    if isinstance(value, str) or value is None:
        yield Entry(owner.clip, owner.place, value, *owner[3:])
    elif isinstance(value, list) and is_conversation(value):
        yield from value_entries(answer_of(value, wanted.role, owner.place), wanted, owner)
    elif isinstance(value, list):
        if not value:
            yield owner._replace(is_empty_list=True)
        owner = owner._replace(is_listed=True)
        for position, item in enumerate(value):
            may_be_event = isinstance(item, dict) and owner.span is None
            yield from value_entries(item, wanted, owner._replace(position=position) if may_be_event else owner)
    elif isinstance(value, dict):
        if value and all(str(key).isdecimal() for key in value):
            fields_of(value, wanted, owner.place)
            yield from value_entries(list(value.values()), wanted, owner)
        else:
            yield from _object_entries(value, wanted, owner)
    elif wanted.role == "labels":
        yield owner._replace(caption=str(value))
    else:
        raise ValueError(
            f"In {owner.place}, a caption is {value!r:.80}, which is not text. Token ids must be decoded first."
        )


def read_seconds(value: Any, place: str) -> float:
    """Return a finite time, from a number or from text such as ``01:05.2``."""
    if isinstance(value, str) and is_time(value.strip()) and scale_of(value) is Scale.SECONDS:
        return value_of(value)
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
        value = value.replace(",", ".")
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"In {place}, a time is {value!r:.80}, but must be a finite number of seconds, or as 1:05.")
    return seconds


def _object_entries(record: dict[str, Any], wanted: Wanted, owner: Entry) -> Iterator[Entry]:
    fields = fields_of(record, wanted, owner.place)
    keys = fields.caption_keys(wanted, owner.place)
    if not owner.fields:
        owner = owner._replace(fields=keys)
    for attribute, key in (("split", fields.find("split", "subset")), ("language", fields.find("language", "lang"))):
        if key is not None and record[key] not in (None, ""):
            owner = owner._replace(**{attribute: str(record[key])})  # type: ignore[arg-type]
    captions = record[keys[0]]
    if len(keys) > 1:
        captions = [record[key] for key in keys if record[key] not in (None, "")]
    elif isinstance(captions, str) and fields.find("script") and keys[0] == fields.find("descriptions"):
        # Charades joins descriptions with a semicolon. One that a blank follows is punctuation within a description.
        captions = [part for part in re.split(r";(?! )", captions) if part]
    # The user's field names this level. Objects within it, such as Karpathy's sentences, have the usual names.
    inner = wanted if wanted.caption_field is None else Wanted(wanted.role)

    if wanted.role == "labels":
        yield from value_entries(captions, inner, owner)
    elif "timestamps" in fields.by_name:
        yield from _parallel_events(record, fields, captions, inner, owner)
    else:
        span = _span(record, fields, owner.place, is_listed=owner.position is not None)
        if span is not None:
            owner = owner._replace(span=span)
        elif keys[0] == fields.find("annotations"):
            owner = owner._replace(duration=_number(record, fields, "duration", owner.place))
        yield from value_entries(captions, inner, owner)


def _parallel_events(
    record: dict[str, Any], fields: Fields, captions: Any, wanted: Wanted, owner: Entry
) -> Iterator[Entry]:
    times, captions, place = unpacked(record[fields.by_name["timestamps"]]), unpacked(captions), owner.place
    if not (isinstance(times, list) and isinstance(captions, list) and len(times) == len(captions)):
        raise ValueError(f"In {place}, the timestamps and the sentences must be two lists of the same length.")
    duration, frames, fps = (_number(record, fields, name, place) for name in ("duration", "numframes", "fps"))
    per_second = 1.0
    # TACoS counts frames, and gives their number instead of a duration.
    if duration is None and frames is not None:
        if fps is None or fps < 1:
            raise ValueError(f"In {place}, times are counted in frames, so fps must be a frame rate, not {fps}.")
        per_second, duration = fps, frames / fps
    owner = owner._replace(duration=duration)
    if not times:
        yield owner._replace(is_empty_list=True)
    for position, (pair, caption) in enumerate(zip(times, captions, strict=True)):
        start, end = _pair(pair, place)
        event = owner._replace(span=(start / per_second, end / per_second), position=position)
        yield from value_entries(caption, wanted, event)


def _number(record: dict[str, Any], fields: Fields, name: str, place: str) -> float | None:
    value = record[fields.by_name[name]] if name in fields.by_name else None
    return None if value in (None, "") else read_seconds(value, place)


def _span(record: dict[str, Any], fields: Fields, place: str, *, is_listed: bool) -> tuple[float, float] | None:
    key = fields.find("segment", "timestamp")
    # A timestamp that is no list says when the caption was written.
    if key is not None and isinstance(times := unpacked(record[key]), list):
        return _pair(times, place)
    if key is not None and is_listed and (ends := written_range(record[key])):
        return _pair(ends, place)
    start, end = fields.find("start", "starttime", "startsec"), fields.find("end", "endtime", "endsec", "stop")
    # The times of MSVD and MSR-VTT say where a clip was cut from its source, and are not times within it.
    if start is None or end is None or _is_msvd(fields) or (fields.find("url") and fields.find("category")):
        return None
    return _pair([record[start], record[end]], place)


def written_range(value: Any) -> list[str] | None:
    """Return the two times of a text such as ``01:05-01:12``."""
    ends = ends_of(value) if isinstance(value, str) else None
    return list(ends) if ends and scale_of(*ends) is Scale.SECONDS else None


def _pair(times: Any, place: str) -> tuple[float, float]:
    if not isinstance(times, list | tuple) or len(times) != 2:
        raise ValueError(f"In {place}, the times of an event are {times!r:.80}, but must be [start, end].")
    return read_seconds(times[0], place), read_seconds(times[1], place)


def _is_msvd(fields: Fields) -> bool:
    has_columns = all(name in fields.by_name for name in ("videoid", "start", "end", "description"))
    return has_columns and bool("VideoID" in fields.keys or fields.find("workerid", "annotationtime"))
