"""Results as tables, LaTeX rows, JSON and CSV."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from capmetrics_lightning.cli.terminal import Grid, print_table, say
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.escaping import for_latex, for_spreadsheet
from capmetrics_lightning.support.storage import PathLike

if TYPE_CHECKING:
    from capmetrics_lightning.scoring.report import Report

_JSON_VERSION = 1


@dataclass(frozen=True)
class Display:
    """How results are shown."""

    as_json: bool
    x100: bool
    digits: int | None
    latex: bool = False

    def __post_init__(self) -> None:
        if self.as_json and self.latex:
            raise click.UsageError("--json and --latex both write to standard output. Choose one.")
        if self.as_json and (self.x100 or self.digits is not None):
            raise click.UsageError("--json gives exact scores on their own scale. Leave out --x100 and --digits.")

    @property
    def scale(self) -> str:
        return " (x100)" if self.x100 else ""

    def number(self, value: float | None, sign: str = "") -> str:
        if value is None or math.isnan(value):
            return "-"
        digits = (2 if self.x100 else 6) if self.digits is None else self.digits
        return f"{value * (100 if self.x100 else 1):{sign}.{digits}f}"

    def bounds(self, low: float, high: float) -> str:
        return "-" if math.isnan(low) else f"[{self.number(low)}, {self.number(high)}]"

    def print_grid(self, grid: Grid, notes: Sequence[str]) -> None:
        """Print a table and its notes. Beside LaTeX rows, the notes go to stderr."""
        (print_latex if self.latex else print_table)(grid)
        for note in ["", *notes] if notes else []:
            say(note, err=self.latex)


def print_json(kind: str, content: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    loose = json.dumps({"format": f"capmetrics-{kind}", "version": _JSON_VERSION, **content}, default=vars)
    click.echo(json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2))


def print_latex(grid: Grid) -> None:
    """Print rows for a ``tabular``."""
    for row in grid:
        say(" & ".join(map(for_latex, row)) + r" \\")


def signature_line(signature: Mapping[str, Any]) -> str:
    """Return all that makes two scores comparable as one line."""
    parts = [f"{part}={value}" for part, value in signature.items() if part != "metrics"]
    for name, settings in signature["metrics"].items():
        options = (f"{option}={value}" for option, value in settings.items() if (option, value) != ("metric", name))
        parts.append(f"{name}({', '.join(options)})")
    return " ".join(parts)


def write_csv(path: PathLike, report: "Report") -> None:
    """Write each clip's id, caption and scores."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["id", "caption", *map(for_spreadsheet, report.samples)])
    for name, caption in report.captions.items():
        found = (by_id.get(name, math.nan) for by_id in report.samples.values())
        scores = ("" if math.isnan(score) else score for score in found)
        writer.writerow([for_spreadsheet(name), for_spreadsheet(caption), *scores])
    write_text(path, text.getvalue())
