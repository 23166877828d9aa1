"""CSV and tab-separated files with a header."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from capmetrics_lightning.data.formats.columns import list_entries
from capmetrics_lightning.data.formats.fields import Wanted, find_fields, plain_name
from capmetrics_lightning.data.formats.headerless import headerless_entries
from capmetrics_lightning.data.formats.records import Entry, PlacedRecord
from capmetrics_lightning.data.formats.serialised import unpacked
from capmetrics_lightning.data.formats.table_rows import Row, caption_in, id_in, split_line, split_rows, start_alike
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn

Header = tuple[str, int, list[str]]

_REFERENCES, _PREDICTIONS = Wanted("references"), Wanted("predictions")
_DELIMITERS = "\t,;|"
_LINES_BEFORE_HEADER = 30
_LONGEST_HEADER = 100_000


def table_entries(text: str, wanted: Wanted, source: str) -> Iterator[Entry]:
    """Read a table. ``source`` names the file in warnings."""
    header = _find_header(text, wanted)
    if header is None:
        yield from headerless_entries(text, wanted, source)
        return
    delimiter, header_line, names = header
    fields = find_fields(tuple(names), wanted)
    caption_keys = fields.caption_keys(wanted, f"line {header_line}")
    if any(names.count(name) > 1 for name in (*fields.ids, *caption_keys)):
        raise ValueError(f"In line {header_line}, two of the columns {some(names, 12)} have one name. Rename one.")
    width = max(position for position, name in enumerate(names, 1) if name)
    # Some writers leave out the empty cells that end a row, which only a series of captions can spare.
    least = width if len(caption_keys) == 1 else max(map(names.index, (*fields.ids, caption_keys[0]))) + 1
    rows = [(line, _with_lost_bar(cells, names)) for line, cells in _rows_under(header, text, source)]
    records = []
    for line, cells in rows:
        if len(cells) < least or any(cells[width:]):
            raise _wrong_width(line, cells, width, delimiter)
        named = zip(names, cells + [""] * len(names), strict=False)
        record = {name: caption_in(cell, wanted) if name in caption_keys else id_in(cell) for name, cell in named}
        records.append((f"line {line}", record))
    yield from list_entries(records, wanted, header=f"line {header_line}")


def _with_lost_bar(cells: list[str], names: list[str]) -> list[str]:
    """One line of Flickr30k's table has blanks, and no bar, between the caption's number and the caption."""
    if len(cells) == len(names) - 1 and plain_name(names[-2]).endswith("number") and re.match(r"\d+\s", cells[-1]):
        return cells[:-1] + cells[-1].split(maxsplit=1)
    return cells


def table_records(text: str, choices: Sequence[Wanted], source: str) -> list[PlacedRecord]:
    """Return every cell of a table whose header suits one of ``choices``, as records beside their places."""
    found = [(header, wanted) for wanted in choices if (header := _find_header(text, wanted))]
    if not found:
        first_line = text.strip().partition("\n")[0]
        raise ValueError(f"This is neither JSON nor a table with a known header; it starts with {first_line!r:.80}.")
    header, wanted = max(found, key=lambda pair: bool(find_fields(tuple(pair[0][2]), pair[1]).captions))
    delimiter, header_line, names = header
    if any(name and names.count(name) > 1 for name in names):
        raise ValueError(f"In line {header_line}, two of the columns {some(names, 12)} have one name. Rename one.")
    id_key = find_fields(tuple(names), wanted).id_key(wanted, f"line {header_line}")
    rows, records = _rows_under(header, text, source), []
    width = max(position for position, name in enumerate(names, 1) if name)
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise _wrong_width(line, cells, width, delimiter)
        record = {
            name: _listed(caption_in(cell, _REFERENCES)) for name, cell in zip(names, cells, strict=False) if name
        }
        records.append((f"line {line}", {**record, id_key: id_in(cells[names.index(id_key)])}))
    return records


def _listed(cell: str | None) -> Any:
    value = unpacked(cell)
    return value if isinstance(value, list) else cell


def _rows_under(header: Header, text: str, source: str) -> list[Row]:
    delimiter, header_line, names = header
    *above, body = text.split("\n", header_line) if text.count("\n") >= header_line else [text, ""]
    rows = [row for row in split_rows(body, delimiter, header_line, source) if row[1][: len(names)] != names]
    for number, title in enumerate(above[:-1], 1):
        cells = split_line(title, delimiter)
        if sum(map(bool, cells)) < sum(map(bool, names)):
            continue
        if any(start_alike(cell, other) for _, row in rows[:1] for cell, other in zip(cells, row, strict=False)):
            raise ValueError(f"Line {number}, {some(cells)}, is a row but stands above the header. Move the header up.")
        warn(InputWarning, f"{source}: Line {number} stands above the header and is ignored.")
    return rows


def _wrong_width(line: int, cells: list[str], width: int, delimiter: str) -> ValueError:
    remedy = (
        f"Put quotes around a caption that holds {delimiter!r}"
        if len(cells) > width
        else f"Add the missing {delimiter!r}"
    )
    return ValueError(
        f"Line {line} has {len(cells)} cells and the header has {width}: {some(cells, 12)}. {remedy}, and remove "
        "lines that are not data."
    )


def _find_header(text: str, wanted: Wanted) -> Header | None:
    """Return the first line that names two of id, predictions and references, or else a first line that names one."""
    partial = None
    lines = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip(f" \n{_DELIMITERS}"))
    for position, (number, line) in enumerate(islice(lines, _LINES_BEFORE_HEADER)):
        for delimiter in _DELIMITERS:
            names = split_line(line[:_LONGEST_HEADER], delimiter)
            fields = find_fields(tuple(names), wanted)
            both = {find_fields(tuple(names), role).captions for role in (_REFERENCES, _PREDICTIONS)} - {()}
            if fields.captions and (fields.ids or len(both) > 1):
                return delimiter, number, names
            is_named = fields.ids or fields.captions or wanted.id_field or wanted.caption_field
            # "video1,caption1" is data.
            is_wordy = all(not plain_name(name)[-1:].isdigit() for name in names[:1])
            is_alone = delimiter == "," and fields.captions and line.strip(' \n"') == names[0]
            if (
                position == 0
                and (len(names) > 1 or is_alone)
                and is_named
                and (is_wordy or fields.captions == tuple(names))
            ):
                partial = partial or (delimiter, number, names)
    return partial
