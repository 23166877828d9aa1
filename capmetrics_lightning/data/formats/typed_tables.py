"""Spreadsheets, Parquet and tables in memory, written out as the text that the other readers take."""

import csv
import io
import json
import sys
import zipfile
from collections.abc import Mapping
from typing import Any

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.ids import some


def is_table(value: Any) -> bool:
    """Tell a DataFrame, a Hugging Face ``Dataset``, an Arrow table or a list of dicts."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(row, Mapping) for row in value)
    return not isinstance(value, Mapping) and (hasattr(value, "column_names") or hasattr(value, "columns"))


def table_text(table: Any) -> str:
    """Return the rows as JSON. Bytes become an empty object, and pictures and other objects null."""
    if hasattr(table, "with_format"):
        # In this format a Dataset decodes none of its images or videos.
        table = table.with_format("arrow")[:]
    elif hasattr(table, "to_arrow"):
        table = table.to_arrow()
    if hasattr(table, "to_pylist"):
        table = table.select([field.name for field in table.schema if "binary" not in str(field.type)]).to_pylist()
    elif hasattr(table, "notna"):
        if not table.columns.is_unique:
            raise ValueError(f"Two of the columns {some(list(table.columns), 12)} have one name. Rename one.")
        if any(table.index.names) or table.index.dtype.kind != "i":
            table = table.reset_index(drop=set(table.index.names) <= set(table.columns))
        table = table.astype(object).where(table.notna(), None).to_dict("records")
    elif not is_table(table):
        raise TypeError(f"Pass the path of a file, a DataFrame, a Dataset or a list of dicts, not {table!r:.80}.")
    return json.dumps(list(map(dict, table)), default=_as_json)


def _as_json(value: Any) -> Any:
    return {} if isinstance(value, bytes) else getattr(value, "tolist", lambda: None)()


def parquet_text(content: bytes) -> str:
    arrow, parquet = import_extra("pyarrow", "tables"), import_extra("pyarrow.parquet", "tables")
    try:
        return table_text(parquet.ParquetFile(arrow.BufferReader(content)).read(use_threads=False))
    except MemoryError:
        raise
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged ({error}). Download or write it again.") from error


def spreadsheet_text(content: bytes) -> str:
    """Return the one sheet that holds a table as tab-separated text."""
    calamine = import_extra("python_calamine", "tables")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        # The library knows no merged cells in OpenDocument files.
        is_excel = not (content.startswith(b"PK") and "content.xml" in zipfile.ZipFile(io.BytesIO(content)).namelist())
        # Its releases for Python 3.10 lack this option, and always load them.
        options = {"load_merged_cells": is_excel} if sys.version_info >= (3, 11) else {}
        sheets = {name: _rows(book.get_sheet_by_name(name, **options), is_excel) for name in book.sheet_names}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"This office document is no spreadsheet, is damaged or has a stray cell far from its table ({error}). "
            "Save it as CSV."
        ) from error
    filled = {name: rows for name, rows in sheets.items() if rows}
    tables = {name: rows for name, rows in filled.items() if len(rows[0]) > 1} or filled
    if len(tables) > 1:
        raise ValueError(f"The spreadsheet has the sheets {some(list(tables))}. Save the one you mean by itself.")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_shown, row) for rows in tables.values() for row in rows)
    return text.getvalue()


def _rows(sheet: Any, is_excel: bool) -> list[list[Any]]:
    """A cell that is merged downwards, such as a clip's id beside its references, belongs to each of those rows."""
    rows: list[list[Any]] = sheet.to_python()
    for (top, left), (bottom, _) in (sheet.merged_cell_ranges or ()) if is_excel and rows else ():
        top, bottom, left = top - sheet.start[0], bottom - sheet.start[0], left - sheet.start[1]
        if top >= 0 and 0 <= left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                # A row with nothing of its own only makes the one above it taller.
                if any(cell != "" for cell in row):
                    row[left] = rows[top][left]
    return rows


def _shown(cell: Any) -> Any:
    """A spreadsheet keeps 15 digits. Longer numbers are shown as it does, by which a spoiled id is known."""
    return f"{cell:.15G}" if isinstance(cell, float) else cell
