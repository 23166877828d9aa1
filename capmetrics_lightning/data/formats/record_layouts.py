"""Records as particular tools write them. Each recogniser rewrites its own in the usual form, or yields none."""

import re
from collections.abc import Iterator
from statistics import median
from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted, find_fields, is_id_name, names_media, plain_name
from capmetrics_lightning.data.formats.records import PlacedRecord, read_seconds
from capmetrics_lightning.data.formats.serialised import unpacked
from capmetrics_lightning.data.timed_text.finding import find_events

_MEDIA = ("image", "images", "img", "video", "videos", "clip")
_LONGEST_PATH = 1000
_MICROSECONDS = 1e6


def in_usual_form(rows: list[PlacedRecord], wanted: Wanted) -> list[PlacedRecord]:
    """Pass the records, of which there is at least one, through every recogniser."""
    for recognise in (_nested_fields, _embedded_media, _lmms_eval, _llava, _lists_of_times, _joined_sentences):
        rows = list(recognise(rows, wanted)) or rows
    return rows


def _nested_fields(rows: list[PlacedRecord], wanted: Wanted) -> Iterator[PlacedRecord]:
    """A field that the user names as ``doc.answer``."""
    names = [name for name in (wanted.id_field, wanted.caption_field) if name and "." in name]
    for place, record in rows if names else ():
        found: dict[str, Any] = {}
        for name in names:
            value: Any = record
            for key in name.split("."):
                value = _only(unpacked(value))
                value = value.get(key, ...) if isinstance(value, dict) else ...
            found |= {} if value is ... else {name: value}
        yield place, found | record


def _embedded_media(rows: list[PlacedRecord], wanted: Wanted) -> Iterator[PlacedRecord]:
    """An ``image`` or ``videos`` is an id if it is one file's name, and none if it holds pixels or several names."""
    first = rows[0][1]
    keys = [key for key in first if plain_name(key) in _MEDIA or names_media(key)]
    others = [key for key in first if is_id_name(key) and key not in keys]

    def name_in(value: Any, takes_path: bool) -> Any:
        value = _only(value)
        value = value.get("path") if isinstance(value, dict) and takes_path and value.get("bytes") is None else value
        return None if isinstance(value, dict | list) or len(str(value)) > _LONGEST_PATH else value

    odd = [key for key in keys if isinstance(first[key], dict | list)]
    odd += [key for key in keys if plain_name(key) in _MEDIA and key not in odd and name_in(first[key], False) is None]
    columns = {}
    for key in odd:
        # The path in an object is the last resort. Beside embedded pixels it need not tell images apart.
        takes_path = wanted.id_field == key or not (others or set(keys) - set(odd))
        names = [name_in(record.get(key), takes_path) for _, record in rows]
        is_object = isinstance(_only(first[key]), dict)
        if names[0] is not None and not (is_object and (None in names or len(set(names)) == 1 < len(rows))):
            columns[key] = names
    # Without another id, a list of files is left for the error to show.
    dropped = [key for key in odd if plain_name(key) in _MEDIA or others or key in columns]
    for row, (place, record) in enumerate(rows if dropped else ()):
        kept = {key: value for key, value in record.items() if key not in dropped}
        yield place, kept | {key: names[row] for key, names in columns.items()}


def _only(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _lmms_eval(rows: list[PlacedRecord], wanted: Wanted) -> Iterator[PlacedRecord]:
    """Some tasks log a placeholder as ``target``. What they score against stands under the name of each metric."""
    first = rows[0][1]
    scored = [key for key, value in first.items() if isinstance(value, dict) and {"answer", "pred"} <= value.keys()]
    for place, record in rows if scored and "filtered_resps" in first else ():
        part = record.get(scored[0])
        yield place, record | {"references": part.get("answer") if isinstance(part, dict) else None}


def _llava(rows: list[PlacedRecord], wanted: Wanted) -> Iterator[PlacedRecord]:
    """Answers are filed under a conversation's ``id``, which is preferred if it is just the name of its media."""
    first = rows[0][1]
    media = [key for key in ("image", "video") if key in first]
    if wanted.id_field or not (media and "id" in first and "conversations" in first):
        return
    for _, record in rows:
        if re.split(r"[\\/]", str(record.get(media[0])))[-1].rpartition(".")[0] != str(record.get("id")):
            return
    for place, record in rows:
        yield place, {key: value for key, value in record.items() if key not in media}


def _lists_of_times(rows: list[PlacedRecord], wanted: Wanted) -> Iterator[PlacedRecord]:
    """Vid2Seq has a row a video, with lists of starts, ends and captions. It counts microseconds."""
    fields = find_fields(tuple(rows[0][1]), wanted)
    keys = [fields.find(name, f"{name}s", f"{name}time", f"{name}times") or "" for name in ("start", "end")]
    if not all(key and isinstance(unpacked(rows[0][1][key]), list) for key in keys):
        return
    duration, spans, lengths = fields.find("duration") or "duration", [], []
    for place, record in rows:
        starts, ends = (unpacked(record.get(key)) for key in keys)
        if not (isinstance(starts, list) and isinstance(ends, list) and len(starts) == len(ends)):
            raise ValueError(f"In {place}, the starts and the ends must be two lists of the same length.")
        spans.append([[read_seconds(time, place) for time in pair] for pair in zip(starts, ends, strict=True)])
        lengths.append(read_seconds(record[duration], place) if record.get(duration) else None)
    extents = [length or max(map(max, pairs), default=0) for length, pairs in zip(lengths, spans, strict=True)]
    unit = _MICROSECONDS if median(extents) >= _MICROSECONDS else 1
    for (place, record), pairs, length in zip(rows, spans, lengths, strict=True):
        timestamps = [[start / unit, end / unit] for start, end in pairs]
        yield place, record | {"timestamps": timestamps, duration: length and length / unit}


def _joined_sentences(rows: list[PlacedRecord], wanted: Wanted) -> Iterator[PlacedRecord]:
    """TimeChat and VTG-LLM list a video's ``segments``, and join their sentences with and without times between."""
    fields = find_fields(tuple(rows[0][1]), wanted)
    times = unpacked(rows[0][1].get("segments"))
    if not (fields.has_one_caption_field and isinstance(times, list) and all(isinstance(one, list) for one in times)):
        return
    key = fields.captions[0]
    for place, record in rows:
        times, sentences = unpacked(record.get("segments")), unpacked(record.get(key))
        if isinstance(sentences, str) and isinstance(times, list):
            sentences = _cut(sentences, str(record.get("pure_cap", sentences)), len(times), place)
        rest = {name: value for name, value in record.items() if name != "pure_cap"}
        yield place, rest | {"timestamps": times, key: sentences}


def _cut(text: str, plain: str, count: int, place: str) -> list[str]:
    """Cut at the times, which is safe from a full stop within a sentence, or else at the full stops."""
    timed = [stretch.caption for stretch in find_events(text).stretches]
    for parts in (timed, [plain], re.split(r"\.(?:\s+|$)", plain)):
        sentences = [part.strip() for part in parts if part.strip()]
        if len(sentences) == count and not any(find_events(sentence).stretches for sentence in sentences):
            return sentences
    raise ValueError(
        f"In {place}, the text cannot be cut into one sentence for each of its {count} segments. Give the sentences "
        "as a list."
    )
