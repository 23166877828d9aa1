"""``capmetrics table``."""

from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import Display, print_json
from capmetrics_lightning.cli.runs import load_runs
from capmetrics_lightning.cli.terminal import errors_in_flags, say
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.storage import exists, matching_files

Files = dict[str, dict[str, list[str]]]

_FLAGS = {r"\bpublished_scale=": "--published-scale ", r"\{'ours': \{(.*): runs\}\}": r"ours@\1=FILES"}


@click.command()
@click.argument("systems", nargs=-1, required=True, metavar="SYSTEM[@DATA]=FILES...")
@click.option(
    "--references",
    "-r",
    multiple=True,
    metavar="[DATA=]FILE[#SPLIT]",
    help="For runs that are predictions. Repeat it for each data set or annotation.",
)
@click.option("--baseline", metavar="SYSTEM", help="By default the one named base or baseline, or else the first.")
@click.option(
    "--published",
    type=options.INPUT_FILE,
    help="Add rows from papers: a table with the columns system, perhaps data set, and one a metric.",
)
@click.option(
    "--published-scale",
    type=click.Choice(["100", "1"]),
    help="Whether those scores are times 100, as in 41.9, or not, as in 0.419. By default they are, and one that could "
    "be either is an error.",
)
@options.keys_option
@options.floor_option
@options.metric_options
@options.file_options
@options.resampling_options
@options.json_option
@click.option("--latex", is_flag=True, help="Print a whole booktabs table.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--csv", type=options.OUTPUT_FILE, help="Write each cell's exact numbers to this file.")
@options.scale_option
@click.option("--digits", type=click.IntRange(0, 17), help="Decimals to show; by default 3, or 1 with --x100.")
def table(systems: tuple[str, ...], references: tuple[str, ...], **flags: Any) -> None:
    """Make a paper's table of systems, seeds and data sets.

    FILES is a file of predictions or a saved report, or a quoted pattern that matches one for each seed, as in
    ours='runs/ours_*.json'. With several data sets, write ours@MSVD=... and --references MSVD=FILE.
    """
    display = options.take(Display, flags)
    if flags["markdown"] and (display.latex or display.as_json):
        raise click.UsageError("--markdown, --latex and --json all write to standard output. Choose one.")
    if flags["published_scale"] and not flags["published"]:
        raise click.UsageError("--published-scale needs --published FILE.")
    files = _files(systems)
    reference_files = _references(references, list(files), flags["split"])
    inputs = [path for by_system in files.values() for paths in by_system.values() for path in paths]
    inputs += [path for paths, _ in reference_files.values() for path in paths]
    options.check_outputs([flags["csv"]], [*inputs, flags["published"]])

    from capmetrics_lightning.analysis.results.published_rows import read_published

    # A fault in this file should show before the runs are scored.
    published = read_published(flags["published"], flags["encoding"]) if flags["published"] else []
    if any(row.system == flags["baseline"] for row in published):
        raise click.UsageError(
            f"--baseline {flags['baseline']} is a published row, which has no clips to test against."
        )
    reports: dict[str, dict[str, Any]] = {_parts(argument)[0]: {} for argument in systems}
    if flags["baseline"] not in (None, *reports):
        raise click.UsageError(f"--baseline {flags['baseline']} is none of the systems: {', '.join(reports)}.")
    floors: dict[str, Any] = {}
    for data_set, by_system in files.items():
        paths = list(dict.fromkeys(path for paths in by_system.values() for path in paths))
        reference_paths, split = reference_files[data_set]
        runs = load_runs(paths, reference_paths, flags | {"split": split})
        floors |= {data_set: runs.blind} if runs.blind else {}
        for system, own in by_system.items():
            reports[system][data_set] = [runs.reports[paths.index(path)] for path in own]
        for note in runs.unmatched_notes():
            say(note, err=True)

    from capmetrics_lightning.analysis.results.building import results_table

    chosen = {name: flags[name] for name in ("baseline", "keys", "intersect")}
    chosen |= {"published": published, "published_scale": flags["published_scale"] and int(flags["published_scale"])}
    with errors_in_flags(_FLAGS):
        result = results_table(reports, floor=floors or None, **chosen, **options.resampling(flags))
    if flags["csv"]:
        write_text(flags["csv"], result.to_csv())
    if display.as_json:
        cells = []
        for place, cell in result.items():
            sources = [str(flags["published"])] if cell.is_published else files[place.data_set].get(place.system, [])
            cells.append({**place._asdict(), **vars(cell), "files": sources})
        remarks = result.remarks if flags["floor"] or published else []
        details = {"resampling": options.resampling(flags), "notes": result.notes + remarks}
        print_json("table", {"baseline": result.baseline, "cells": cells, **details})
        return
    write = result.to_latex if display.latex else result.to_markdown if flags["markdown"] else result.to_text
    for line in write(x100=display.x100, digits=display.digits).split("\n"):
        say(line, bold=r"(?<= )\*[-\d.]+")


def _parts(argument: str) -> tuple[str, str, str]:
    name, is_named, pattern = argument.partition("=")
    # The callbacks' files have names such as val-epoch=3-step=90.report.json.
    if not (name and is_named and pattern) or Path(argument).exists():
        raise click.UsageError(f"{argument!r} needs a system's name, as in ours='runs/ours_*.json', with the quotes.")
    system, _, data_set = name.rpartition("@") if "@" in name else (name, "", "")
    return system, data_set, pattern


def _files(arguments: tuple[str, ...]) -> Files:
    """Return the runs by data set and system. A name that is repeated collects all its files."""
    files: Files = {}
    for system, data_set, pattern in map(_parts, arguments):
        own = files.setdefault(data_set, {}).setdefault(system, [])
        own += [path for path in matching_files(pattern) if path not in own]
    if "" in files and len(files) > 1:
        raise click.UsageError("Name the data set of every system, as in ours@MSVD=FILES, or of none.")
    return files


def _references(given: tuple[str, ...], data_sets: list[str], split: str | None) -> dict[str, tuple[list[str], Any]]:
    """Return the files and the split of each data set."""
    found: dict[str, tuple[list[str], Any]] = {name: ([], split) for name in data_sets}
    for argument in given:
        name, _, path = argument.partition("=")
        if name not in found or not path:
            if len(data_sets) > 1:
                raise click.UsageError(f"--references {argument} must start with one of {'=, '.join(data_sets)}=.")
            name, path = data_sets[0], argument
        paths, own_split = found[name]
        if "#" in path and not exists(path):
            path, _, own_split = path.rpartition("#")
        found[name] = [*paths, path], own_split
    return found
