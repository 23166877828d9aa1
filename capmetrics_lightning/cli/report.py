"""``capmetrics report``."""

from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.runs import load_runs, run_names
from capmetrics_lightning.cli.terminal import say


@click.command()
@click.argument("run", type=options.CAPTIONS)
@click.argument("references", type=options.CAPTIONS, nargs=-1)
@click.option("--baseline", type=options.CAPTIONS, help="Another run, against which RUN is held.")
@click.option("--output", "-o", type=options.OUTPUT_FILE, default="report.html", show_default=True, help="The page.")
@click.option("--title", default="Caption report", help="Its heading.")
@click.option("--headline", metavar="KEY", help="The score that ranks the clips; by default one that can.")
@options.floor_option
@options.metric_options
@options.file_options
@options.resampling_options
def report(run: Path, references: tuple[Path, ...], baseline: Path | None, output: Path, **flags: Any) -> None:
    """Write one HTML page with the scores and the clips of RUN.

    RUN is a file of predictions or a saved report. The page shows REFERENCES, and previews from --videos.
    """
    paths = [run] if baseline is None else [baseline, run]
    options.check_outputs([output], [*paths, *references])
    runs = load_runs(paths, references, flags)

    from capmetrics_lightning.analysis.html.page import write_html_report

    write_html_report(
        output,
        *runs.reports,
        references=runs.references,
        videos=runs.videos,
        names=run_names(paths),
        title=flags["title"],
        notes=runs.unmatched_notes(),
        floor=runs.blind,
        headline=flags["headline"],
        intersect=flags["intersect"],
        **options.resampling(flags),
    )
    for line in (*runs.unmatched_notes(), f"Wrote {output}."):
        say(line)
