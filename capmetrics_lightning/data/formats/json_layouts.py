"""The ways in which data sets arrange their captions in JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from capmetrics_lightning.data.formats.columns import list_entries, with_caption_field
from capmetrics_lightning.data.formats.fields import RARE_ID_NAMES, Wanted, are_split_names, find_fields, plain_name
from capmetrics_lightning.data.formats.json_text import RepeatedKeys, parse_documents
from capmetrics_lightning.data.formats.records import Entry, fields_of, read_id, record_entries, row_id, value_entries
from capmetrics_lightning.data.formats.serialised import unpacked
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike, is_folder, local_copy
from capmetrics_lightning.support.warning_types import InputWarning, warn

REPORT_FORMAT = "capmetrics-report"
_REPORT_START = re.compile(rf'\s*{{\s*"format"\s*:\s*"{REPORT_FORMAT}"'.encode())
# Keys under which a file keeps its captions, beside others that describe the file.
_CONTAINERS = "annotations sentences results database captions data samples items cases logs imgtoeval".split()  # noqa: SIM905
_OWN_CONTAINERS = {
    "references": ("references", "refs", "gts"),
    "predictions": ("predictions", "preds", "res"),
    "labels": ("labels",),
}
_CLIP_LISTS = ("images", "videos")
_PRINTED = re.compile(r"[\s\[]*\{\s*(?:'|\d+:)")
# Python's parser takes up to a hundred times as much memory as the text.
_LONGEST_PRINTED = 20_000_000


def is_saved_report(path: PathLike) -> bool:
    if is_folder(path):
        return False
    with local_copy(path) as local:
        # A pipe can be read only once.
        if not local.is_file():
            return False
        with local.open("rb") as file:
            return bool(_REPORT_START.match(file.read(200)))


def json_entries(text: str, wanted: Wanted, source: str) -> Iterator[Entry]:
    """Read JSON or JSON Lines. ``source`` names the file in warnings."""
    documents = parse_documents(_printed_as_json(text))
    if len(documents) > 1 and _have_an_id_each(documents, wanted):
        pairs = [pair for _, document in documents for pair in document.items()]
        yield from _collection(
            RepeatedKeys(pairs) if len(dict(pairs)) < len(pairs) else dict(pairs), wanted, source, None
        )
        return
    if len(documents) > 1:
        yield from list_entries(((f"line {line}", record) for line, record in documents), wanted)
        return
    content = _by_row(_without_columns(documents[0][1]), wanted)
    if wanted.role == "labels" and _lists_members(content):
        for group, members in getattr(content, "pairs", content.items()):
            place = f"the group {group!r:.80}"
            yield from (Entry(read_id(member, place), place, group) for member in members)
        return
    if isinstance(content, list):
        yield from _collection(content, wanted, source, None)
        return
    fields = find_fields(tuple(content), wanted)
    parts = {name: content[key] for name, key in fields.by_name.items() if _holds_records(content[key])}
    container = next((name for name in (*_OWN_CONTAINERS[wanted.role], *_CONTAINERS) if name in parts), None)
    clips = next((name for name in _CLIP_LISTS if isinstance(parts.get(name), list)), None)
    if content.get("format") == REPORT_FORMAT and "events" in parts:
        container = "events"
    is_record = fields.captions and any(not isinstance(content[key], dict | list) for key in fields.ids)
    if wanted.role != "labels" and not parts:
        is_record = is_record or any(isinstance(content[key], str) for key in _named_predictions(content))
    is_grouped = are_split_names(content) and len(parts) == len(content)
    if not (is_record or container or clips or is_grouped or _lists_several_clips(content, wanted)):
        yield from _collection(content, wanted, source, None)
        return
    fields_of(content, wanted, "the outermost object")
    if content.get("format") == REPORT_FORMAT and wanted.role != "predictions":
        raise ValueError(f"This is a saved report, which holds no {wanted.role}. Are the arguments swapped?")
    if is_record:
        yield from list_entries([("line 1", content)], wanted)
    elif container and clips and isinstance(parts[container], list):
        yield from _joined(parts[clips], parts[container], wanted, clips, container)
    elif container in _OWN_CONTAINERS[wanted.role]:
        for entry in _collection(parts[container], wanted, source, None):
            yield entry._replace(fields=(container,))
    elif container:
        yield from _collection(parts[container], wanted, source, None)
    elif clips:
        yield from _karpathy(parts[clips], wanted)
    else:
        for split, part in content.items():
            yield from _collection(part, wanted, source, split)


def _printed_as_json(text: str) -> str:
    """Rewrite a dict or a list, or one a line, as Python prints them. Return any other text as it is."""
    if not _PRINTED.match(text) or len(text) > _LONGEST_PRINTED:
        return text
    for parts in ([text], text.split("\n")):
        values = [unpacked(part) if part.strip() else None for part in parts]
        if not any(isinstance(value, str) for value in values):
            with suppress(TypeError):
                return "\n".join("" if value is None else json.dumps(value) for value in values)
    return text


def _have_an_id_each(documents: list[tuple[int, Any]], wanted: Wanted) -> bool:
    """Tell lines of ``{id: caption}``, whose keys differ, from records."""
    if not all(type(document) is dict and len(document) == 1 for _, document in documents):
        return False
    keys = tuple(dict.fromkeys(key for _, document in documents[:200] for key in document))
    return len(keys) > 1 and not find_fields(keys, Wanted(wanted.role)).captions


def _without_columns(content: Any) -> Any:
    """Turn ``columns`` and ``data``, as W&B and pandas write a table, into records. Return anything else as it is."""
    names, rows = (content.get(key) if isinstance(content, dict) else None for key in ("columns", "data"))
    if not (isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
        return content
    index = content.get("index")
    if isinstance(index, list) and len(index) == len(rows) and "index" not in names and index != [*range(len(rows))]:
        names, rows = ["index", *names], [[name, *row] for name, row in zip(index, rows, strict=True)]
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"Two of the columns {some(names, 12)} have one name. Rename one.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise ValueError(f"Row {number} of 'data' has {len(row)} cells, and there are {len(names)} columns.")
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _lists_members(content: Any) -> bool:
    """Tell ``{group: [ids]}`` from ``{id: [its one label]}``."""
    groups = list(content.values()) if isinstance(content, dict) else []
    are_ids = all(isinstance(group, list) and all(type(one) in (str, int) for one in group) for group in groups)
    return are_ids and any(len(group) > 1 for group in groups)


def _collection(content: Any, wanted: Wanted, source: str, split: str | None) -> Iterator[Entry]:
    """Read a list of records, or an object whose keys are ids."""
    if isinstance(content, list) and wanted.is_paired and content and all(map(_is_text, content)):
        for number, value in enumerate(content, 1):
            yield from value_entries(value, wanted, Entry(row_id(number), f"item {number}", split=split))
        return
    if isinstance(content, list):
        where = f" of {split!r}" if split else ""
        yield from list_entries(((f"item {at}{where}", record) for at, record in enumerate(content, 1)), wanted, split)
        return
    firsts = (value[0] if isinstance(value, list) and value else value for value in islice(content.values(), 200))
    wanted = with_caption_field([value for value in firsts if isinstance(value, dict)], wanted, "the first entry")
    pairs = content.pairs if isinstance(content, RepeatedKeys) else content.items()
    # Repeated predictions are found later, whatever the layout.
    if isinstance(content, RepeatedKeys) and wanted.role == "references":
        warn(
            InputWarning,
            f"{source} has {len(content.repeated)} ids more than once as keys: {some(content.repeated)}. The "
            "references of all are used, whereas most JSON readers keep only the last.",
        )
    for key, value in pairs:
        place = f"the entry {key!r:.80}"
        yield from value_entries(value, wanted, Entry(read_id(key, place), place, split=split))


def _joined(clips: list[Any], captions: list[Any], wanted: Wanted, clips_key: str, key: str) -> Iterator[Entry]:
    """Read COCO and MSR-VTT, where one list describes the clips and another has their captions."""
    link = "imageid" if clips_key == "images" else "videoid"
    described: dict[str, Entry] = {}
    labels: list[Entry] = []
    for number, clip in enumerate(clips, 1):
        place = f"item {number} of {clips_key!r}"
        fields = fields_of(clip, wanted, place)
        own_key = fields.find(link, "id") or fields.id_key(Wanted(wanted.role), place)
        name = read_id(clip[fields.id_key(wanted, place) if wanted.id_field else own_key], place)
        split = clip.get(fields.find("split", "subset"))
        entry = Entry(name, place, split=None if split is None else str(split))
        if described.setdefault(read_id(clip[own_key], place), entry).split != entry.split:
            raise ValueError(f"In {place}, the id {name!r} is listed again with another split. Keep one of them.")
        if wanted.role == "labels":
            labels += value_entries(clip[fields.caption_keys(wanted, place)[0]], wanted, entry)
    if wanted.role == "labels":
        yield from labels
        return
    uncaptioned = dict(described)
    by_link = replace(wanted, id_field=None)
    placed = ((f"item {number} of {key!r}", record) for number, record in enumerate(captions, 1))
    for entry in list_entries(placed, by_link):
        clip = described.get(entry.clip, entry)
        uncaptioned.pop(entry.clip, None)
        yield entry._replace(clip=clip.clip, split=clip.split or entry.split)
    yield from uncaptioned.values()


def _karpathy(images: list[Any], wanted: Wanted) -> Iterator[Entry]:
    for number, image in enumerate(images, 1):
        place = f"item {number} of 'images'"
        # Its "imgid" is only a position in this file.
        id_field = wanted.id_field or fields_of(image, wanted, place).find("cocoid", "filename")
        yield from record_entries(image, replace(wanted, id_field=id_field), place)


def _by_row(content: Any, wanted: Wanted) -> Any:
    """Turn an object of columns, as pandas and ``Dataset.to_dict`` give, into records. Return any other as it is."""
    if type(content) is not dict or len(content) < 2:
        return content
    fields, first = find_fields(tuple(content), wanted), next(iter(content.values()))
    if not (fields.captions and isinstance(first, list | dict) and (fields.ids or _named_predictions(content))):
        return content
    if any(type(column) is not type(first) or len(column) != len(first) for column in content.values()):
        return content
    if isinstance(first, dict) and not (fields.ids and all(one.keys() == first.keys() for one in content.values())):
        return content
    positions = first if isinstance(first, dict) else range(len(first))
    records = [{name: column[at] for name, column in content.items()} for at in positions]
    are_cells = records and not any(isinstance(records[0][key], dict) for key in (*fields.ids, *fields.captions))
    return records if are_cells else content


def _named_predictions(content: dict[str, Any]) -> tuple[str, ...]:
    fields = find_fields(tuple(content), Wanted("predictions"))
    return fields.captions if fields.is_named_for_role else ()


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _holds_records(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and (not value or isinstance(value[0], dict)))


def _lists_several_clips(content: dict[str, Any], wanted: Wanted) -> bool:
    """Tell ``{group: [records of many clips]}`` from ``{id: [captions of that clip]}``."""
    if not all(isinstance(value, list) and _holds_records(value) for value in content.values()):
        return False
    records: list[Any] = next(filter(None, content.values()), [{}])
    fields = find_fields(tuple(records[0]), wanted)
    if len(fields.ids) != 1 or fields.find("timestamp", "segment", "start"):
        return False
    if not wanted.id_field and plain_name(fields.ids[0]) in {"id", "key"}.union(*RARE_ID_NAMES):
        return False
    return len({str(record.get(fields.ids[0])) for record in records if isinstance(record, dict)}) > 1
