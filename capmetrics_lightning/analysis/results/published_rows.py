"""Rows that were copied from papers, as they were typed into a file or a mapping."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from capmetrics_lightning.data.formats.fields import plain_name
from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.data.formats.table_rows import split_line, split_rows
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import InputWarning, warn

_SYSTEM_NAMES = ("system", "method", "model", "approach", "systemname", "methodname", "modelname", "name", "paper")
_DATA_SET_NAMES = ("dataset", "datasetname", "data", "benchmark", "corpus", "testset")


class PublishedRow(NamedTuple):
    """``where`` names the row in messages, and ``scores`` holds the text of each column."""

    where: str
    system: str
    data_set: str
    scores: dict[str, str]


def published_rows(published: Any) -> list[PublishedRow]:
    """Return the rows of a mapping or a file. Rows that have been read already stay as they are."""
    if isinstance(published, str | os.PathLike):
        return read_published(published)
    if isinstance(published, list) and all(isinstance(row, PublishedRow) for row in published):
        return published
    if not (isinstance(published, Mapping) and all(isinstance(name, str) and name.strip() for name in published)):
        raise TypeError(f"published must be a file or map each system's name to its scores, not {published!r:.80}.")
    return [row for system, given in published.items() for row in _mapped_rows(system, given)]


def _mapped_rows(system: str, given: Any) -> Iterator[PublishedRow]:
    has_data_sets = isinstance(given, Mapping) and any(isinstance(value, Mapping) for value in given.values())
    for data_set, scores in given.items() if has_data_sets else [("", given)]:
        where = f"published[{system!r:.80}]" + (f"[{data_set!r:.80}]" if has_data_sets else "")
        if not isinstance(scores, Mapping):
            raise TypeError(f"{where} must map metrics to scores, as in {{'CIDEr': 53.8}}, not be {scores!r:.80}.")
        texts = {str(column): "" if score is None else str(score).strip() for column, score in scores.items()}
        yield PublishedRow(where, system, str(data_set), texts)


def read_published(path: PathLike, encoding: str | None = None) -> list[PublishedRow]:
    """Read a table with a column for the system, perhaps one for the data set, and one a metric."""
    with naming_file(path):
        text = read_text(path, encoding)
        header_line, delimiter, names = _header(text)
        lines = text.split("\n")
        for line, title in enumerate(lines[: header_line - 1], 1):
            if sum(map(bool, split_line(title, delimiter))) > 1:
                warn(InputWarning, f"{path}: Line {line} stands above the header and is ignored.")
        if twice := [name for name in dict.fromkeys(names) if name and names.count(name) > 1]:
            raise ValueError(
                f"Line {header_line} has the column {twice[0]!r:.80} twice. For several data sets, add a column "
                "'data set', and give each its own rows."
            )
        system_at, data_set_at = _position(names, _SYSTEM_NAMES) or 0, _position(names, _DATA_SET_NAMES)
        columns = {at: name for at, name in enumerate(names) if name and at not in (system_at, data_set_at)}
        width, rows = max(at for at, name in enumerate(names, 1) if name), []
        for line, cells in split_rows("\n".join(lines[header_line:]), delimiter, header_line, str(path)):
            # Markdown has a row of dashes under the header.
            if cells[:width] == names[:width] or not "".join(cells).strip("-:"):
                continue
            if len(cells) < width or any(cells[width:]):
                raise ValueError(
                    f"Line {line} has {len(cells)} cells and the header has {width}: {some(cells, 12)}. Write - for a "
                    f"score that is not reported, put quotes around a cell that holds {delimiter!r}, and remove lines "
                    "that are not data."
                )
            # The index that pandas writes has no name, and comes before the systems.
            if stray := [cells[at] for at in range(system_at + 1, width) if cells[at] and not names[at]]:
                raise ValueError(f"In line {line}, {stray[0]!r:.80} is in a column without a name. Name the column.")
            for at, what in ((system_at, "system"), (data_set_at, "data set")):
                if at is not None and not cells[at] and any(cells[column] for column in columns):
                    raise ValueError(f"Line {line} has no {what}. Name it in every row.")
            data_set = "" if data_set_at is None else cells[data_set_at]
            scores = {name: cells[at] for at, name in columns.items()}
            rows.append(PublishedRow(f"{path}, line {line}", cells[system_at], data_set, scores))
        if not rows:
            raise ValueError("The table has no rows under its header.")
    return rows


def _header(text: str) -> tuple[int, str, list[str]]:
    """Return the first line with a column for the system, or else a first line that leaves its corner empty."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(" \t,;|")]
    splits = [(number, delimiter, split_line(line, delimiter)) for number, line in lines[:30] for delimiter in "\t,;|"]
    for number, delimiter, names in splits:
        if sum(map(bool, names)) > 1 and _position(names, _SYSTEM_NAMES) is not None:
            return number, delimiter, names
    for number, delimiter, names in splits:
        if number == lines[0][0] and len(names) > 1 and not names[0]:
            return number, delimiter, names
    start = f"; it starts with {lines[0][1]!r:.80}" if lines else ""
    raise ValueError(f"The table needs a header with a column 'system' and one a metric, as in system,CIDEr{start}.")


def _position(names: list[str], wanted: tuple[str, ...]) -> int | None:
    plain = [plain_name(name).removesuffix("s") for name in names]
    return next((plain.index(one) for name in wanted if (one := name.removesuffix("s")) in plain), None)
