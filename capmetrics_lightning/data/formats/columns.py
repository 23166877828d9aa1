"""What only a whole list of records can tell: which fields name the clip, and which of two holds the caption."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest
from typing import Any

from capmetrics_lightning.data.formats import fields as names
from capmetrics_lightning.data.formats.fields import Fields, Wanted, find_fields, plain_name
from capmetrics_lightning.data.formats.record_layouts import in_usual_form
from capmetrics_lightning.data.formats.records import (
    Entry,
    PlacedRecord,
    fields_of,
    read_id,
    record_entries,
    row_id,
    written_range,
)
from capmetrics_lightning.support.ids import some

_BY_ROW = "row"
_SAMPLED_ROWS = 200
_OUTPUT_NAME = re.compile(
    r"(?!.*(id|score|prob|time|length|type|path|file|model|reason|status|mode|lang|language)s?$)"
    r".*(caption|sentence|pred|generat|hyp|response|answer|output|result|completion|decod|infer)"
)
_NO_OUTPUT_NAME = re.compile(
    r"^(ref(?!ine)|gt|actual|gold|true|human|system|source|src)|(ref|gt|reference|input)s?$|truth|target|label|prompt|"
    r"question|instruction|query|context|title|note|comment|remark|asr|(?<!de)script|subtitle|categor|class|error|"
    r"reasoning|thinking|explanation|url|path|licen|author|token|tags|objects"
)
_NO_ID_NAME = re.compile(r"split|subset|lang|categor|source|model|dataset|task|type|reason|len|count|token|step|epoch")
_PROSE = re.compile(r"[^\W\d_]\W? [^\W\d_]{1,40}\W? [^\W\d_]|[\u0e00-\u0e7f\u3040-\u9fff]{4}")
_PROMPT = re.compile(
    r"^\s*(please|describe|write|provide|give|generate|summari[sz]e|explain)\b|[?？]\s*$|<(image|video)>", re.IGNORECASE
)


def list_entries(
    records: Iterable[PlacedRecord], wanted: Wanted, split: str | None = None, header: str | None = None
) -> Iterator[Entry]:
    """Read records, each beside its place. ``header`` is where a table names its columns."""
    rows = list(records)
    for place, record in rows:
        fields_of(record, wanted, place)
    if not rows:
        return
    rows = _with_times_that_matter(in_usual_form(rows, wanted), wanted)
    place = header or rows[0][0]
    wanted = with_caption_field([record for _, record in rows[:_SAMPLED_ROWS]], wanted, place)
    ids = _ids(rows, wanted, place)
    _refuse_numbered_references(rows, wanted, place)
    for (where, record), clip in zip_longest(rows, ids or ()):
        yield from record_entries(record, wanted, where, split, clip)


def with_caption_field(records: Sequence[dict[str, Any]], wanted: Wanted, place: str) -> Wanted:
    """Check the field that is guessed by its name against what it and the others hold."""
    if wanted.role == "labels" or wanted.caption_field or not records:
        return wanted
    if wanted.role == "predictions":
        _refuse_rival_predictions(records, wanted, place)
        return wanted
    fields = find_fields(tuple(dict.fromkeys(key for record in records for key in record)), wanted)
    is_text = [plain_name(key) for key in fields.captions] == ["text"]
    return _without_prompts(records, fields, wanted, place) if is_text else wanted


def _without_prompts(records: Sequence[dict[str, Any]], fields: Fields, wanted: Wanted, place: str) -> Wanted:
    """LLaVA's question files keep the prompt in ``text``, and the references, if any, in ``answer``."""
    key = fields.captions[0]
    texts = [text for record in records if isinstance(text := record.get(key), str)]
    prompts = list(filter(_PROMPT.search, texts))
    others = find_fields(tuple(other for other in fields.keys if other != key), wanted).captions
    if len(prompts) > len(records) / 2:
        if len(others) == 1 and _is_prose([record.get(others[0]) for record in records]):
            return replace(wanted, caption_field=others[0])
        raise ValueError(
            f"In {place}, the field {key!r} holds prompts such as {prompts[0]!r:.80}; there are "
            f"{some(fields.keys, 12)}. Name the one that holds the references with caption_field=."
        )
    if rivals := [other for other in others if _is_prose([record.get(other) for record in records])]:
        raise fields.unclear(place, wanted.role, None, (key, *rivals), "caption_field")
    return wanted


def _refuse_rival_predictions(records: Sequence[dict[str, Any]], wanted: Wanted, place: str) -> None:
    """A field named just ``caption`` may be the truth, if another field could be what the model wrote."""
    fields = find_fields(tuple(records[0]), wanted)
    if not fields.has_one_caption_field or fields.is_named_for_role:
        return
    others = [key for key in fields.keys if key not in fields.captions and not names.is_id_name(key)]
    rivals = [key for key in others if _could_be_output(plain_name(key), [record.get(key) for record in records])]
    if rivals:
        raise fields.unclear(place, wanted.role, None, (*fields.captions, *rivals), "caption_field")


def _could_be_output(name: str, values: list[Any]) -> bool:
    # Lists may be a model's candidates, but also just the objects that a caption names.
    is_named = _OUTPUT_NAME.match(name) and not any(isinstance(value, list) for value in values)
    has_words = any(re.search(r"[^\W\d_]", text) for text in _first_texts(values))
    return has_words and not _NO_OUTPUT_NAME.search(name) and (bool(is_named) or _is_prose(values))


def _is_prose(values: list[Any]) -> bool:
    """A text counts once, since a label that recurs is no caption."""
    return len(set(filter(_PROSE.search, _first_texts(values)))) > len(values) / 2


def _first_texts(values: list[Any]) -> list[str]:
    values = [value[0] if isinstance(value, list) and value else value for value in values]
    return [value for value in values if isinstance(value, str)]


def _refuse_numbered_references(rows: list[PlacedRecord], wanted: Wanted, place: str) -> None:
    """With a row for each reference and no id for the clip, each row would be scored as a clip of one reference."""
    fields = find_fields(tuple(rows[0][1]), wanted)
    if wanted.role != "predictions" or wanted.id_field or any(map(names.is_media_or_file, fields.ids)):
        return
    if not names.reference_keys(fields.keys, fields.captions) or not fields.has_one_caption_field:
        return
    if fields.ids and _distinct(rows, *fields.ids) < len(rows):
        return
    predictions = [str(record.get(fields.captions[0])) for _, record in rows]
    repeated = {text for text, run in groupby(predictions) if len(list(run)) > 1}
    # A model that has collapsed repeats one or two captions, and its others come alone.
    if len(repeated) > max(1, len(set(predictions)) / 2):
        raise ValueError(
            f"In {place}, neighbouring rows repeat their predictions, as if each clip had a row for each reference, "
            f"but no known id joins them; there are {some(fields.keys, 12)}. Add the clips' ids, or name their field "
            f"with id_field=. If each row is a clip of its own, name {(*fields.ids, _BY_ROW)[0]!r}."
        )


def _with_times_that_matter(rows: list[PlacedRecord], wanted: Wanted) -> list[PlacedRecord]:
    """``ts``, or a range as text, says where a clip was cut from. It tells apart clips without ids of their own."""
    fields = find_fields(tuple(rows[0][1]), wanted)
    key = "ts" if isinstance(rows[0][1].get("ts"), list) else fields.find("timestamp") or ""
    if not (key == "ts" or written_range(rows[0][1].get(key))) or len(fields.ids) != 1:
        return rows
    keys = [*fields.ids, *(() if wanted.id_field else filter(names.is_part_name, fields.keys))]
    if _distinct(rows, *keys, key) == _distinct(rows, *keys):
        return rows
    return [(place, record | {"segment": written_range(record.get(key)) or record.get(key)}) for place, record in rows]


def _ids(rows: list[PlacedRecord], wanted: Wanted, place: str) -> list[str] | None:
    """Return each record's id, or None where each has one plain field for it."""
    fields = find_fields(tuple(dict.fromkeys(key for _, record in rows for key in record)), wanted)
    if wanted.id_field and not fields.ids:
        parts = [find_fields(fields.keys, replace(wanted, id_field=part)).ids for part in wanted.id_field.split(",")]
        keys = [part[0] for part in parts] if all(parts) else []
        if not (keys or wanted.id_field == _BY_ROW):
            fields.id_key(wanted, place)
    elif wanted.id_field:
        return None
    elif all(plain_name(key) in names.ROW_NUMBER_NAMES for key in fields.ids):
        _refuse_unknown_ids(rows, fields, wanted, place)
        keys = list(fields.ids[:1])
    elif not (keys := _finest(rows, fields)):
        return None
    if not keys:
        return [row_id(number) for number in range(1, len(rows) + 1)]
    return ["_".join(read_id(record.get(key), where) for key in keys) for where, record in rows]


def _finest(rows: list[PlacedRecord], fields: Fields) -> list[str]:
    """Return the field that tells more clips apart than the usual one, or two that do so together."""
    others = [key for key in fields.keys if names.names_media(key) or names.is_part_name(key)]
    # Timed events belong to their video, whatever ids they have themselves.
    if not set(others) - {fields.ids[0]} or fields.find("timestamp", "timestamps", "segment", "end", "endtime"):
        return []
    choices = [key for key in dict.fromkeys([*fields.ids, *others]) if all(_is_id(one.get(key)) for _, one in rows)]
    if not set(fields.ids) <= set(choices):
        return []
    counts = {key: _distinct(rows, key) for key in choices}
    usual, finest = fields.ids[0], max(choices, key=counts.__getitem__)
    for part in filter(names.is_part_name, choices):
        whole = next((key for key in choices if not names.is_part_name(key)), part)
        # The clips are numbered anew within each video.
        if _distinct(rows, whole, part) > counts[finest]:
            return [whole, part]
    is_finer = any(counts[key] < counts[finest] for key in fields.ids)
    return [finest] if is_finer and _distinct(rows, usual, finest) == counts[finest] else []


def _refuse_unknown_ids(rows: list[PlacedRecord], fields: Fields, wanted: Wanted, place: str) -> None:
    """Rows are paired by their position only if no field could be an id under a name that is not known."""
    own = fields.caption_keys(wanted, place)
    predicted, true = (find_fields(fields.keys, Wanted(role)).captions for role in ("predictions", "references"))
    holds_both = predicted and true and predicted != true
    suspects = []
    for key in fields.keys:
        if key in (*own, *predicted, *true, *fields.ids) or _NO_ID_NAME.search(plain_name(key)):
            continue
        values = [record.get(key) for _, record in rows]
        if not all(
            _is_id(value) and re.fullmatch(r"(?!-?\d*[.,]\d+$)(\S+|.+\.\w{3,4})", str(value)) for value in values
        ):
            continue
        count = _distinct(rows, key)
        # Within one file the order cannot differ, but a clip may have a row for each of its references.
        is_label = _distinct(rows, key, *predicted) > count and not _are_grouped_ids(values)
        if holds_both and (count == len(rows) or is_label):
            continue
        if count > 1 or len(rows) == 1:
            suspects.append(key)
    # pandas writes the rows' numbers in a column without a name.
    is_index = suspects == [""] and all(str(record.get("")) == str(number) for number, (_, record) in enumerate(rows))
    if suspects and not is_index:
        raise ValueError(
            f"In {place}, no field is known to hold the id, but {some(suspects)} could. Name it with id_field=, which "
            f"also takes {_BY_ROW!r} to pair predictions and references by their order."
        )


def _are_grouped_ids(values: list[Any]) -> bool:
    """Tell the ids of clips whose rows each have another sampled prediction from labels such as ``easy`` or ``3``."""
    runs = [str(value) for value, _ in groupby(values)]
    return len(runs) == len(set(runs)) and sum(not re.fullmatch(r"\d\d?|\D+", run) for run in runs) > len(runs) / 2


def _is_id(value: Any) -> bool:
    return type(value) in (str, int) and value != ""


def _distinct(rows: list[PlacedRecord], *keys: str) -> int:
    return len({tuple(str(record.get(key)) for key in keys) for _, record in rows})
