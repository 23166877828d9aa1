"""CSV and tab-separated files, with or without a header."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted, find_fields, plain_name
from capmetrics_lightning.data.formats.records import Entry, read_id, record_entries
from capmetrics_lightning.support.ids import some

Row = tuple[int, list[str]]
Header = tuple[str, int, list[str]]

_REFERENCES = Wanted("references")
_DELIMITERS = "\t,;|"
_LINES_BEFORE_HEADER = 30
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_LIST_OF_STRINGS = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})[\s,]*)*\]")
_LIST_OF_TIMES = re.compile(r"\[([^\[\],]+),([^\[\],]+)\]")
# An integer that has been through pandas, and the apostrophe that keeps a spreadsheet from running a cell.
_ID_PADDING = re.compile(r"^'(?=[=+\-@])|^(\d+)\.0$")
_FLICKR_NUMBER = re.compile(r"(?<=\.jpg)#\d+$")


def table_entries(text: str, wanted: Wanted, source: str) -> Iterator[Entry]:
    """Read a table. ``source`` names the file in warnings."""
    header = _find_header(text, wanted)
    if header is None:
        yield from _headerless(text, wanted, source)
        return
    delimiter, header_line, names = header
    fields = find_fields(tuple(names), wanted)
    caption_keys = fields.caption_keys(wanted, f"line {header_line}")
    used = [fields.id_key(wanted, f"line {header_line}"), *caption_keys]
    if any(names.count(name) > 1 for name in used):
        raise ValueError(f"In line {header_line}, two of the columns {some(names, 12)} have one name. Rename one.")
    rows = _rows_under(header, text, source)
    width = max(position for position, name in enumerate(names, 1) if name)
    for line, cells in rows:
        # Some writers leave out the empty cells that end a row, which only a series of captions can spare.
        is_short = len(cells) < (width if len(caption_keys) == 1 else max(map(names.index, used[:2])) + 1)
        if is_short or any(cells[width:]):
            raise _wrong_width(line, cells, width, delimiter)
        record: dict[str, Any] = dict(zip(names, cells + [""] * len(names), strict=False))
        record[used[0]] = _id(record[used[0]])
        for key in caption_keys:
            record[key] = _caption(record[key], wanted)
        times_key = fields.find("segment", "timestamp")
        if times_key and (times := _LIST_OF_TIMES.fullmatch(str(record[times_key]))):
            record[times_key] = list(times.groups())
        yield from record_entries(record, wanted, f"line {line}")
    if not fields.find("script"):
        column = names.index(caption_keys[0])
        _warn_of_joined_captions([cells[column] for _, cells in rows], source)


def table_records(text: str, choices: Sequence[Wanted], source: str) -> list[tuple[str, Any]]:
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
        record = {name: _caption(cell, _REFERENCES) for name, cell in zip(names, cells, strict=False) if name}
        records.append((f"line {line}", {**record, id_key: _id(cells[names.index(id_key)])}))
    for key in find_fields(tuple(names), _REFERENCES).captions:
        _warn_of_joined_captions([cells[names.index(key)] for _, cells in rows], source)
    return records


def _rows_under(header: Header, text: str, source: str) -> list[Row]:
    delimiter, header_line, names = header
    *above, body = text.split("\n", header_line) if text.count("\n") >= header_line else [text, ""]
    for number, title in enumerate(above[:-1], 1):
        if sum(map(bool, _cells(title, delimiter))) >= sum(map(bool, names)):
            warnings.warn(f"{source}: Line {number} stands above the header and is ignored.", stacklevel=2)
    return [row for row in _rows(body, delimiter, header_line, source) if row[1][: len(names)] != names]


def _wrong_width(line: int, cells: list[str], width: int, delimiter: str) -> ValueError:
    return ValueError(
        f"Line {line} has {len(cells)} cells and the header has {width}: {some(cells, 12)}. Put quotes around "
        f"a caption that holds {delimiter!r}, and remove lines that are not data."
    )


def _find_header(text: str, wanted: Wanted) -> Header | None:
    """Return the first line that names both an id and a caption, or else a first line that names either."""
    partial = None
    lines = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip(f" \n{_DELIMITERS}"))
    for position, (number, line) in enumerate(islice(lines, _LINES_BEFORE_HEADER)):
        for delimiter in _DELIMITERS:
            names = _cells(line, delimiter)
            fields = find_fields(tuple(names), wanted)
            if fields.ids and fields.captions:
                return delimiter, number, names
            is_named = fields.ids or fields.captions or wanted.id_field or wanted.caption_field
            # "video1,caption1" is data.
            is_wordy = all(not plain_name(name)[-1:].isdigit() for name in names[:1])
            if position == 0 and len(names) > 1 and is_named and is_wordy:
                partial = partial or (delimiter, number, names)
    return partial


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    return []


def _rows(text: str, delimiter: str, lines_before: int, source: str) -> list[Row]:
    """Return the rows that are not blank, each with the line in which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line, problem = [], lines_before + 1, None
    try:
        for cells in reader:
            rows.append((line, cells))
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        problem = error
    swallowed = re.compile(rf"\n[^\s{delimiter}]+{re.escape(delimiter)}" + ("" if delimiter == "\t" else r"\S"))
    suspects = [line for line, cells in rows if any("\n" in cell and swallowed.search(cell) for cell in cells)]
    if delimiter == "\t" and (problem or suspects):
        # Most programs write tab-separated files without quoting, so a quote mark is part of the caption.
        rows = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), lines_before + 1)]
    elif problem:
        raise ValueError(
            f"The row that starts in line {line} cannot be read ({problem}). Close every quote mark, and double "
            "those within a quoted caption."
        )
    elif suspects:
        warnings.warn(
            f"{source}: The quoted caption in line {suspects[0]} runs over lines that look like rows of their own. "
            "Check its quote marks.",
            stacklevel=2,
        )
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _headerless(text: str, wanted: Wanted, source: str) -> Iterator[Entry]:
    """Read ``id, caption`` or S2VT's ``model, id, caption``."""
    first_line = text.strip().partition("\n")[0]
    start = re.match(r"[^\t,;|]*(.?)", first_line)
    delimiter = "\t" if "\t" in first_line else start and start[1]
    remedy = "A table needs a header that names its id and caption columns, or rows of just an id and a caption."
    if not delimiter or wanted.id_field or wanted.caption_field:
        raise ValueError(f"This is neither JSON nor a known table; it starts with {first_line!r:.80}. {remedy}")
    rows = _rows(text, delimiter, 0, source)
    width = max((position for _, cells in rows[:1] for position, cell in enumerate(cells, 1) if cell), default=2)
    has_model = width == 3 and delimiter == "\t" and len({cells[0] for _, cells in rows}) == 1
    entries = []
    for line, cells in rows:
        cells = cells[has_model:]
        if len(cells) < 2 or any(cells[2:]) or len(cells[0].split()) > 1:
            raise ValueError(f"No header was found, and line {line} is {some(cells)}. {remedy}")
        entries.append((f"line {line}", _id(_FLICKR_NUMBER.sub("", cells[0])), cells[1]))
    numbered = [any(map(str.isdigit, name)) for _, name, _ in entries]
    if len(entries) > 1 and not numbered[0] and all(numbered[1:]) and len(entries[0][2].split()) <= 2:
        raise ValueError(
            f"The first row, {some(entries[0][1:])}, looks like a header with unknown names. Name its columns with "
            "id_field= and caption_field=, or put the header 'id', 'caption' above it."
        )
    for place, name, cell in entries:
        yield from record_entries(
            {"id": read_id(name, place), "value": _caption(cell, wanted)}, Wanted(wanted.role, "id", "value"), place
        )
    _warn_of_joined_captions([cell for _, _, cell in entries], source)


def _id(cell: str) -> str:
    return _ID_PADDING.sub(r"\1", cell)


def _caption(cell: str, wanted: Wanted) -> str | list[str] | None:
    """Return what a cell stands for. pandas writes a list of captions as Python or NumPy prints it."""
    if not cell:
        return "" if wanted.role == "predictions" else None
    if re.match(r"'[=+\-@]", cell):
        return cell[1:]
    if not (cell[0] == "[" and _LIST_OF_STRINGS.fullmatch(cell)):
        return cell
    with suppress(ValueError):
        return list(json.loads(cell))
    with suppress(ValueError, SyntaxError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [ast.literal_eval(string) for string in _STRING.findall(cell)]
    return cell


def _warn_of_joined_captions(cells: list[str], source: str) -> None:
    joined = [cell for cell in cells if re.search(r"\||;\S", cell)]
    if len(joined) > len(cells) / 2:
        warnings.warn(
            f"{source}: Most cells look like several captions joined together, such as {joined[0]!r:.80}, and each "
            "is read as one. Give every caption a row of its own.",
            stacklevel=2,
        )
