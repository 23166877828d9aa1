"""The places of published scores in a table."""

from collections.abc import Mapping, Sequence

from capmetrics_lightning.analysis.results.published_rows import PublishedRow
from capmetrics_lightning.analysis.results.published_scores import is_reported, published_cell
from capmetrics_lightning.analysis.results.table import Cell, Place
from capmetrics_lightning.analysis.terms import Notes
from capmetrics_lightning.data.formats.fields import plain_name
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning

_SHORT_NAMES = {
    **{f"b{order}": f"bleu_{order}" for order in range(1, 5)},
    "m": "meteor",
    **dict.fromkeys(("r", "rl", "rouge"), "rouge_l"),
    **dict.fromkeys(("c", "cd", "cider"), "cider_d"),
    "s": "spice",
}


def published_cells(
    rows: Sequence[PublishedRow], own: Mapping[Place, Cell], scale: int | None, notes: Notes
) -> dict[Place, Cell]:
    """Return the cells that fall into the columns of ``own``, and name all else in ``notes``."""
    largest: dict[str, dict[str, float]] = {}
    for place, cell in own.items():
        by_key = largest.setdefault(place.data_set, {})
        by_key[place.key] = max(by_key.get(place.key, 0), abs(cell.mean))
    cells: dict[Place, Cell] = {}
    seen: dict[tuple[str, str], str] = {}
    other_columns: dict[str, dict[str, None]] = {}
    left_out: list[str] = []
    for row, data_set in zip(rows, _data_sets(rows, list(largest)), strict=True):
        reported = {column: text for column, text in row.scores.items() if is_reported(text)}
        if not reported:
            left_out.append(f"{row.where}: {row.system!r:.80} is left out, since it has no score.")
            continue
        if data_set is None:
            left_out.append(
                f"The published rows of {row.data_set!r:.80} are left out: the table has {some([*largest])}."
            )
            continue
        if (row.system, data_set) in seen:
            earlier = seen[row.system, data_set]
            raise ValueError(f"{row.where}: {row.system!r:.80} has a row already ({earlier}). Rename or remove one.")
        seen[row.system, data_set] = row.where
        columns: dict[str, str] = {}
        for column, text in reported.items():
            if not (key := _key(column, list(largest[data_set]))):
                other_columns.setdefault(data_set, {})[column] = None
                continue
            if columns.setdefault(key, column) != column:
                raise ValueError(f"{row.where}: {some([columns[key], column])} both mean {key}. Keep one of them.")
            where = f"{row.where}: {column!r:.80} of {row.system!r:.80}"
            cell = published_cell(text, key, scale, largest[data_set][key], where, notes)
            cells[Place(row.system, data_set, key)] = cell
        if not columns:
            left_out.append(f"{row.where}: {row.system!r:.80} is left out, since it has none of the table's scores.")
    by_column = [
        f"The published columns {some([*names], len(names))} are left out: the table's keys"
        f"{f' for {data_set}' if data_set else ''} are {', '.join(largest[data_set])}."
        for data_set, names in other_columns.items()
    ]
    if not cells:
        raise ValueError(f"No published score fits the table. {(by_column or left_out)[0]}")
    notes |= dict.fromkeys(by_column + left_out, InputWarning)
    return cells


def published_remark(rows: Sequence[PublishedRow], cells: Mapping[Place, Cell]) -> str:
    """Where the table's data set has no name, only its reader can tell whether the papers used the same one."""
    named = "" if any(place.data_set for place in cells) else next((row.data_set for row in rows if row.data_set), "")
    return (
        f"Published rows{f', on {named},' if named else ''} are copied from papers and were not recomputed here. "
        "Their splits and tokenizers may differ, so they are not tested and do not compete for the best."
    )


def _data_sets(rows: Sequence[PublishedRow], own: list[str]) -> list[str | None]:
    """Return the table's data set for each row, or None if it has no such."""
    if own == [""]:
        named = {plain_name(row.data_set): row for row in rows if row.data_set}
        if len(named) > 1:
            names = [row.data_set for row in named.values()]
            raise ValueError(
                f"{[*named.values()][1].where}: The published rows are of the data sets {some(names)}, and that of "
                f"your systems has no name. Name it, as in {{'ours': {{{names[0]!r:.80}: runs}}}}."
            )
        return [""] * len(rows)
    for row in rows:
        if len(own) > 1 and not row.data_set and any(map(is_reported, row.scores.values())):
            raise ValueError(f"{row.where}: {row.system!r:.80} needs a data set, since the table has {some(own)}.")
    return [_spelled_as(row.data_set, own) if row.data_set else own[0] for row in rows]


def _key(column: str, keys: list[str]) -> str | None:
    """A key with a suffix, such as ``spice_spacy``, is not the paper's score, and only its full name finds it."""
    short = _SHORT_NAMES.get(plain_name(column))
    return _spelled_as(column, keys) or (short if short in keys else None)


def _spelled_as(name: str, names: list[str]) -> str | None:
    return name if name in names else next((one for one in names if plain_name(one) == plain_name(name)), None)
