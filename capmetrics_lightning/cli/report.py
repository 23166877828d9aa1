"""``capmetrics report``."""

from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.runs import load_runs, run_names
from capmetrics_lightning.cli.terminal import say
from capmetrics_lightning.data.formats.json_layouts import is_saved_report


@click.command()
@click.argument("run", type=options.CAPTIONS)
@click.argument("references", type=options.CAPTIONS, nargs=-1, metavar="[RUN... -r] [REFERENCES]")
@click.option(
    "--references", "-r", "named", type=options.CAPTIONS, multiple=True, help="Repeat it for each annotation."
)
@click.option("--baseline", type=options.CAPTIONS, help="The run that the others are held against; else the first.")
@click.option("--names", metavar="A,B,...", help="What the runs are called, the baseline first; else by their files.")
@click.option("--output", "-o", type=options.OUTPUT_FILE, default="report.html", show_default=True, help="The page.")
@click.option("--title", default="Caption report", help="Its heading.")
@click.option("--headline", metavar="KEY", help="The score that ranks the systems; by default one that can.")
@click.option(
    "--floor/--no-floor",
    default=None,
    help="Score captions that never saw their video. It is the default, but for saved reports and with a judge.",
)
@options.metric_options
@options.file_options
@options.resampling_options
def report(
    run: Path, references: tuple[Path, ...], named: tuple[Path, ...], baseline: Path | None, output: Path, **flags: Any
) -> None:
    """Write one HTML page that says which system is best, whether it beats a blind caption, and what each gets wrong.

    Each RUN is a file of predictions or a saved report. Without --references, the files after the first that are no
    saved reports are the references. The default metrics include detail for paragraphs, or fidelity for sentences.
    """
    paths = [run, *(path for path in references if named or is_saved_report(path))]
    references = named or tuple(path for path in references if not is_saved_report(path))
    if baseline is not None:
        paths = [baseline, *(path for path in paths if path != baseline or len(paths) == 1)]
    names = [name.strip() for name in flags["names"].split(",")] if flags["names"] else run_names(paths)
    if len(names) != len(paths):
        raise click.UsageError(f"--names has {len(names)} names for {len(paths)} runs.")
    options.check_outputs([output], [*paths, *references])
    try:
        runs = load_runs(paths, references, flags, explains=True)
    except ValueError as error:
        if named or len(references) < 2:
            raise
        taken = ", ".join(path.name for path in references)
        raise ValueError(f"{error} {taken} were taken for references. With several runs, use --references.") from error
    notes = [*runs.unmatched_notes(), *runs.notes]
    # One text for each clip is what another system's predictions look like.
    if references and not named and all(len(own) == 1 for own in (runs.references or {}).values()):
        notes.insert(0, f"{references[0].name} is taken for the references. With several runs, use --references.")

    from capmetrics_lightning.analysis.html.page import write_html_report

    write_html_report(
        output,
        *runs.reports,
        references=runs.references,
        videos=runs.videos,
        names=names,
        title=flags["title"],
        notes=notes,
        floor=runs.blind,
        headline=flags["headline"],
        intersect=flags["intersect"],
        **options.resampling(flags),
    )
    for line in (*notes, f"Wrote {output}."):
        say(line)
