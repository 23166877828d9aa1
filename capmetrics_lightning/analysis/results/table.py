"""A table of results, and the forms in which it is written."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import groupby
from typing import Any, NamedTuple

from capmetrics_lightning.scoring.display import data_frame, html_table
from capmetrics_lightning.support.escaping import for_latex, for_markdown, for_spreadsheet, printable

_HEADINGS = {
    r"bleu_(\d)": r"BLEU-\1",
    r"rouge_([\dlsw])": lambda found: f"ROUGE-{found[1].upper()}",
    r"cider_([dr])": lambda found: f"CIDEr-{found[1].upper()}",
    r"meteor|spice|smurf|wmd|clair|umic|chair": lambda found: found[0].upper(),
    r"soda_c": "SODA_c",
    r"bertscore": "BERTScore",
    r"ref_clip_score": "RefCLIPScore",
    r"clip_score": "CLIPScore",
    r"emscore": "EMScore",
    r"pac_score": "PAC-S",
}


FLOOR = "floor"


def heading(key: str) -> str:
    """Spell a key as papers do. A suffix, which says that a score is not the published one, stays."""
    for name, spelling in _HEADINGS.items():
        spelled, count = re.subn(rf"(?<![^_])(?:{name})(?![^_])", spelling, key)  # type: ignore[call-overload]
        if count:
            return re.sub(r"(?<!SODA)_", " ", spelled)
    return key


class Place(NamedTuple):
    """``data_set`` is empty where the table has just one, without a name."""

    system: str
    data_set: str
    key: str


@dataclass(frozen=True)
class Cell:
    """One score of one system on one data set.

    Attributes:
        mean: Over the seeds.
        deviation: Their sample standard deviation; NaN for one seed.
        seeds: How many there are; 0 for a published score.
        is_best: Whether no other system has a better mean. A key that cannot rank has no best.
        p_value: Two-sided, against the baseline; NaN where there is no test.
        corrected_p_value: The same, corrected for all tests of the table.
        verdict: ``"better"`` or ``"worse"`` than the baseline by that test, or else empty.
        is_published: Whether the score was copied from a paper, and not computed here.
        decimals: How many decimals of ``mean`` that paper gave.
    """

    mean: float
    deviation: float
    seeds: int
    is_best: bool = False
    p_value: float = math.nan
    corrected_p_value: float = math.nan
    verdict: str = ""
    is_published: bool = False
    decimals: int | None = None


def _record(cell: Cell) -> dict[str, Any]:
    """Rows of cells have no legend, so each says for itself what its reader must know."""
    return asdict(cell) | {"note": "copied from a paper and not recomputed here" if cell.is_published else ""}


@dataclass(frozen=True)
class _Style:
    text: Callable[[str], str]
    bold: str
    plus_minus: str = " ± "
    better: str = "†"
    worse: str = "‡"


_PLAIN = _Style(printable, "*{}")
_MARKDOWN = _Style(for_markdown, "**{}**")
_LATEX = _Style(for_latex, r"\textbf{{{}}}", r" $\pm$ ", r"$^\dagger$", r"$^\ddagger$")


class ResultsTable(Mapping[Any, Cell]):
    """The ``Cell`` of each ``(system, data set, key)``. With one data set, ``table[system, key]`` finds it too.

    Attributes:
        baseline: The system against which the others were tested.
        level: The corrected p-value up to which a difference is marked.
        notes: What a reader of the numbers must know.
    """

    _remarks: Sequence[str] = ()

    def __init__(
        self, cells: Mapping[Place, Cell], baseline: str, level: float, notes: Sequence[str], remarks: Sequence[str]
    ) -> None:
        self._remarks = remarks
        self._cells = dict(cells)
        self._systems = list(dict.fromkeys(place.system for place in cells))
        computed = [place for place, cell in cells.items() if not cell.is_published]
        self._data_sets = list(dict.fromkeys(place.data_set for place in computed))
        columns = dict.fromkeys((place.data_set, place.key) for place in computed)
        self._columns = sorted(columns, key=lambda column: self._data_sets.index(column[0]))
        self.baseline, self.level, self.notes = baseline, level, list(notes)

    @property
    def remarks(self) -> list[str]:
        """What the legend says of single columns and systems."""
        return list(self._remarks)

    def __getitem__(self, place: Any) -> Cell:
        is_short = isinstance(place, tuple) and len(place) == 2 and len(self._data_sets) == 1
        return self._cells[Place(place[0], self._data_sets[0], place[1]) if is_short else place]

    def __iter__(self) -> Iterator[Place]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    def __repr__(self) -> str:
        return "\n".join([self.to_text(), *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        return html_table(self._grid(_PLAIN, False, None), [self._legend(_PLAIN, False), *self.notes])

    def to_text(self, *, x100: bool = False, digits: int | None = None) -> str:
        """Return the table for a terminal. ``digits`` is 3 by default, or 1 with ``x100``."""
        header, *body = self._grid(_PLAIN, x100, digits)
        groups = [name for data_set, count in self._groups() for name in [printable(data_set), *[""] * (count - 1)]]
        grid = [["", *groups]] * any(groups) + [["", *(printable(heading(key)) for _, key in self._columns)], *body]
        widths = [max(len(row[column]) for row in grid) for column in range(len(header))]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
        return "\n".join([*lines, "", self._legend(_PLAIN, x100)])

    def to_markdown(self, *, x100: bool = False, digits: int | None = None) -> str:
        header, *body = self._grid(_MARKDOWN, x100, digits)
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---", *["---:"] * len(self._columns)], *body)]
        return "\n".join([*lines, "", self._legend(_MARKDOWN, x100)])

    def to_latex(self, *, x100: bool = False, digits: int | None = None) -> str:
        """Return a whole ``table``, which needs the package booktabs."""
        _, *body = self._grid(_LATEX, x100, digits)
        groups, rules, last = [""], "", 1
        for data_set, count in self._groups():
            groups.append(rf"\multicolumn{{{count}}}{{c}}{{{for_latex(data_set)}}}")
            rules, last = rules + rf"\cmidrule(lr){{{last + 1}-{last + count}}}", last + count

        def line(row: list[str]) -> str:
            return " & ".join(row) + r" \\"

        # A row that started with a parenthesis or a bracket could be taken for the rule's argument.
        rows = [line([f"{{{row[0]}}}", *row[1:]]) for row in body]
        if published := self._published():
            rows.insert(len(published), r"\midrule")
        lines = [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{self._legend(_LATEX, x100)}}}",
            rf"\begin{{tabular}}{{l{'c' * len(self._columns)}}}",
            r"\toprule",
            *([line(groups), rules] if any(self._data_sets) else []),
            line(["System", *(for_latex(heading(key)) for _, key in self._columns)]),
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    def to_csv(self) -> str:
        """Return a row for each cell, with its exact numbers."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*Place._fields, *(field.name for field in fields(Cell)), "note"])
        for place, cell in self._cells.items():
            values = ("" if isinstance(one, float) and math.isnan(one) else one for one in _record(cell).values())
            writer.writerow([*map(for_spreadsheet, place), *values])
        return text.getvalue()

    def to_pandas(self) -> Any:
        """Return a ``DataFrame`` with the rows of ``to_csv``."""
        return data_frame([place._asdict() | _record(cell) for place, cell in self._cells.items()], range(len(self)))

    def _published(self) -> set[str]:
        return {place.system for place, cell in self.items() if cell.is_published}

    def _groups(self) -> list[tuple[str, int]]:
        return [(name, len(list(columns))) for name, columns in groupby(name for name, _ in self._columns)]

    def _grid(self, style: _Style, x100: bool, digits: int | None) -> list[list[str]]:
        def number(value: float, known: int | None = None) -> str:
            wanted = (1 if x100 else 3) if digits is None else digits
            decimals = wanted if known is None else min(wanted, max(0, known - 2 * x100))
            return f"{value * (100 if x100 else 1):.{decimals}f}"

        def shown(cell: Cell | None) -> str:
            if cell is None or math.isnan(cell.mean):
                return "-"
            mean = style.bold.format(number(cell.mean)) if cell.is_best else number(cell.mean, cell.decimals)
            spread = style.plus_minus + number(cell.deviation) if cell.seeds > 1 else ""
            return mean + spread + {"better": style.better, "worse": style.worse, "": ""}[cell.verdict]

        header = ["System", *(style.text(f"{name} {heading(key)}".strip()) for name, key in self._columns)]
        rows = ([self._cells.get(Place(system, *column)) for column in self._columns] for system in self._systems)
        published = self._published()
        names = (style.text(name) + " (published)" * (name in published) for name in self._systems)
        return [header, *([name, *map(shown, row)] for name, row in zip(names, rows, strict=True))]

    def _legend(self, style: _Style, x100: bool) -> str:
        seeds = sorted({cell.seeds for place, cell in self.items() if place.system != FLOOR and cell.seeds} or {1})
        tests = sum(not math.isnan(cell.p_value) for cell in self.values())
        sentences = ["Scores times 100."] if x100 else []
        if seeds[-1] > 1:
            count = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else seeds[0]
            sentences.append(f"Mean{style.plus_minus}sample standard deviation of {count} seeds.")
        if any(cell.is_best for cell in self.values()):
            sentences.append("The best has a star." if style is _PLAIN else "The best is in bold.")
        if tests:
            sentences.append(
                f"{style.better} is better and {style.worse} worse than {style.text(self.baseline)} at the level "
                f"{self.level:g}, over {'clips and seeds' if seeds[-1] > 1 else 'clips'}"
                + (f", with Holm's correction for {tests} tests." if tests > 1 else ".")
            )
        return " ".join([*(sentences or ["Scores of one run."]), *map(style.text, self._remarks)])
