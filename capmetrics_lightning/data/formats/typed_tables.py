"""Spreadsheets, Parquet and tables in memory, written out as the text that the other readers take."""

import csv
import io
import json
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
    """Return the rows as JSON. Pictures and other objects become null."""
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
    return json.dumps(list(map(dict, table)), default=lambda value: getattr(value, "tolist", lambda: None)())


def parquet_text(content: bytes) -> str:
    arrow, parquet = import_extra("pyarrow", "tables"), import_extra("pyarrow.parquet", "tables")
    try:
        return table_text(parquet.ParquetFile(arrow.BufferReader(content)).read())
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged ({error}). Download or write it again.") from error


def spreadsheet_text(content: bytes) -> str:
    """Return the one sheet that holds a table as tab-separated text."""
    calamine = import_extra("python_calamine", "tables")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    except calamine.CalamineError as error:
        raise ValueError(f"This office document is no spreadsheet, or is damaged ({error}). Save it as CSV.") from error
    filled = {name: rows for name, rows in sheets.items() if rows}
    tables = {name: rows for name, rows in filled.items() if len(rows[0]) > 1} or filled
    if len(tables) > 1:
        raise ValueError(f"The spreadsheet has the sheets {some(list(tables))}. Save the one you mean by itself.")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_shown, row) for rows in tables.values() for row in rows)
    return text.getvalue()


def _shown(cell: Any) -> Any:
    """A spreadsheet keeps 15 digits. Longer numbers are shown as it does, by which a spoiled id is known."""
    return f"{cell:.15G}" if isinstance(cell, float) else cell
