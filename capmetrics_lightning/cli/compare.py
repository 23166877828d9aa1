"""``capmetrics compare``."""

import math
from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import Display, print_json, print_latex
from capmetrics_lightning.cli.runs import load_runs, run_names
from capmetrics_lightning.cli.terminal import print_table, say


@click.command()
@click.argument("a", type=options.CAPTIONS)
@click.argument("b", type=options.CAPTIONS)
@click.argument("references", type=options.CAPTIONS, nargs=-1)
@options.metric_options
@options.file_options
@options.resampling_options
@options.display_options
def compare(a: Path, b: Path, references: tuple[Path, ...], **flags: Any) -> None:
    """Test whether run B differs from run A by more than chance.

    Each is a file of predictions or a saved report. Two reports need no REFERENCES.
    """
    display = options.take(Display, flags)
    runs = load_runs([a, b], references, flags)

    from capmetrics_lightning.analysis import comparison

    result = comparison.compare(*runs.reports, intersect=flags["intersect"], **options.resampling(flags))
    notes = [*runs.unmatched_notes(), *(f"{key} is left out: {reason}." for key, reason in result.left_out.items())]
    if display.as_json:
        sides = {
            side: {
                "path": str(path),
                "corpus": report.corpus,
                "counts": report.counts,
                "counts_by_metric": report.counts_by_metric,
                "signature": report.signature,
            }
            for side, path, report in zip("ab", (a, b), runs.reports, strict=True)
        }
        details = {"resampling": options.resampling(flags), "notes": [*notes, *result.notes]}
        print_json("comparison", {"differences": dict(result), **sides, **details})
        return
    name_a, name_b = run_names([a, b])
    interval = f"{100 * flags['confidence']:g}% interval"
    grid = [[f"metric{display.scale}", f"A: {name_a}", f"B: {name_b}", "B - A", interval, "p"]]
    for key, row in result.items():
        scores = display.number(row.a), display.number(row.b), display.number(row.difference, "+")
        p_value = "-" if math.isnan(row.p_value) else f"{row.p_value:.3g}"
        grid.append([key, *scores, display.bounds(row.low, row.high), p_value])
    if display.latex:
        grid[0][:3] = "", name_a, name_b
        print_latex(list(zip(*grid, strict=True)))
    else:
        print_table(grid)
        say()
        clips = max((row.clips for row in result.values()), default=0)
        say(f"{clips} clips, {flags['resamples']} resamples. p is two-sided, and not corrected for several metrics.")
    for note in notes:
        say(note, err=display.latex)
