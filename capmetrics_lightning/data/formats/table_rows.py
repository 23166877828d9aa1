"""From delimited text to rows of cells."""

import csv
import io
import re
from contextlib import suppress

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.support.warning_types import InputWarning, warn

Row = tuple[int, list[str]]

_CODE = re.compile(r"(?![A-Z]?[a-z]+$)[\w.-]{5,}", re.ASCII)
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
    if not problem and delimiter not in "\t|":
        _refuse_swallowed_rows(rows, delimiter)
    if delimiter in "\t|" and (problem or suspects):
        # Most programs write such files without quoting, so a quote mark is part of the caption.
        rows = [(number, line.split(delimiter)) for number, line in enumerate(text.split("\n"), lines_before + 1)]
    elif problem:
        raise ValueError(
            f"The row that starts in line {line} cannot be read ({problem}). Close every quote mark, and double "
            "those within a quoted caption."
        )
    elif suspects:
        warn(
            InputWarning,
            f"{source}: The quoted caption in line {suspects[0]} runs over lines that may be rows of their own, and is "
            "read as one caption. Check its quote marks.",
        )
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells)]


def start_alike(cell: str, other: str) -> bool:
    """Tell whether the first cells of two rows are ids of one kind, as ``v7`` and ``v12`` are, or two of YouTube's."""
    shapes = [re.sub(r"\d+", "0", one.strip()) for one in (cell, other)]
    are_codes = len(cell) == len(other) and all(_CODE.fullmatch(one) for one in (cell, other))
    return are_codes or ("0" in shapes[0] and shapes[0] == shapes[1])


def _refuse_swallowed_rows(rows: list[Row], delimiter: str) -> None:
    """Two stray quote marks make one cell of all that lies between them."""
    # A line of a caption may start with a number such as 1,000.
    row_start = re.compile(rf"\n(?!\d{{1,3}},\d{{3}}\b)([^\s{delimiter}]+){delimiter}")
    for line, cells in rows:
        for name in (name for cell in cells if "\n" in cell for name in row_start.findall(cell)):
            if start_alike(name, cells[0]):
                raise ValueError(
                    f"The quoted caption in line {line} runs over the row of {name!r:.80}. Close its quote mark, and "
                    "double those within a quoted caption."
                )


def id_in(cell: str) -> str:
    return _ID_PADDING.sub(r"\1", cell) if cell.startswith("'") or cell.endswith(".0") else cell


def caption_in(cell: str, wanted: Wanted) -> str | None:
    if not cell:
        return "" if wanted.role == "predictions" else None
    return cell[1:] if re.match(r"'[=+\-@]", cell) else cell
