"""The form in which analyses give their results."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from capmetrics_lightning.scoring.display import data_frame, html_table

Key = TypeVar("Key")
Row = TypeVar("Row")


class Table(Mapping[Key, Row]):
    """A read-only mapping that prints as a table.

    Attributes:
        left_out: The reason for each score of the report that is missing here, by key.
        notes: What a reader of the numbers must know.
    """

    def __init__(
        self,
        rows: Mapping[Key, Row],
        left_out: Mapping[str, str],
        notes: Sequence[str] = (),
        cells: Callable[[Row], Mapping[str, float]] = vars,
    ) -> None:
        self._rows = dict(rows)
        self._cells = {key: dict(cells(row)) for key, row in rows.items()}
        self.left_out = dict(left_out)
        self.notes = list(notes)

    def __getitem__(self, key: Key) -> Row:
        return self._rows[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def to_pandas(self) -> Any:
        """Return the table as a ``DataFrame``."""
        return data_frame(list(self._cells.values()), list(self._cells))

    def __repr__(self) -> str:
        grid = self._grid()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in grid]
        return "\n".join([*lines, *self._footnotes()])

    def _repr_html_(self) -> str:
        return html_table(self._grid(), self._footnotes())

    def _grid(self) -> list[list[str]]:
        columns = list(dict.fromkeys(column for cells in self._cells.values() for column in cells))
        body = [[str(key), *(_shown(cells.get(column)) for column in columns)] for key, cells in self._cells.items()]
        return [["", *columns], *body]

    def _footnotes(self) -> list[str]:
        return [*(f"{key} is left out: {reason}." for key, reason in self.left_out.items()), *self.notes]


def _shown(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"
