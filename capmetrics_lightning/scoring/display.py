"""Tables for notebooks."""

import importlib
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def html_table(grid: Sequence[Sequence[str]], footnotes: Sequence[str]) -> str:
    """Return a table whose first row and first column are headings. All text is escaped."""

    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in grid[1:])
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in footnotes)
    return f"<div><table><thead><tr>{cells('th', grid[0])}</tr></thead><tbody>{body}</tbody></table>{notes}</div>"


def data_frame(rows: Sequence[Mapping[str, Any]], index: Sequence[Any], index_name: str | None = None) -> Any:
    """Return a ``pandas.DataFrame``, or say how to install pandas."""
    try:
        pandas = importlib.import_module("pandas")
    except ImportError as error:
        raise ImportError("to_pandas() needs pandas. Install it with: pip install pandas") from error
    return pandas.DataFrame(rows, index=pandas.Index(index, name=index_name, tupleize_cols=False))
