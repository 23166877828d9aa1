"""From delimited text to rows of cells."""

import csv
import io
import re
import warnings
from contextlib import suppress

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.serialised import looks_serialised

Row = tuple[int, list[str]]

_LONGEST_CELL = 2**31 - 1
# An integer that has been through pandas, and the apostrophe that keeps a spreadsheet from running a cell.
_ID_PADDING = re.compile(r"^'(?=[=+\-@])|^(\d+)\.0$")


def split_line(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    return []


def split_rows(text: str, delimiter: str, lines_before: int, source: str) -> list[Row]:
    """Return the rows that are not blank, each with the line in which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line, problem = [], lines_before + 1, None
    # The module's limit on a cell is global, and less than a list of references or an embedded picture may need.
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        for cells in reader:
            rows.append((line, cells))
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        problem = error
    finally:
        csv.field_size_limit(limit)
    swallowed = re.compile(rf"\n[^\s{delimiter}]+{re.escape(delimiter)}" + ("" if delimiter == "\t" else r"\S"))
    suspects = [line for line, cells in rows if any("\n" in cell and swallowed.search(cell) for cell in cells)]
    if delimiter in "\t|" and (problem or suspects):
        # Most programs write such files without quoting, so a quote mark is part of the caption.
        rows = [(number, line.split(delimiter)) for number, line in enumerate(text.split("\n"), lines_before + 1)]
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


def id_in(cell: str) -> str:
    return _ID_PADDING.sub(r"\1", cell) if cell.startswith("'") or cell.endswith(".0") else cell


def caption_in(cell: str, wanted: Wanted) -> str | None:
    if not cell:
        return "" if wanted.role == "predictions" else None
    return cell[1:] if re.match(r"'[=+\-@]", cell) else cell


def warn_of_joined_captions(cells: list[str], source: str) -> None:
    joined = [cell for cell in cells if re.search(r"(?<!<)\|(?!>)|;\S", cell) and not looks_serialised(cell)]
    if len(joined) > len(cells) / 2:
        warnings.warn(
            f"{source}: Most cells look like several captions joined together, such as {joined[0]!r:.80}, and each "
            "is read as one. Give every caption a row of its own.",
            stacklevel=2,
        )
