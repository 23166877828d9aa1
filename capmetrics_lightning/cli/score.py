"""``capmetrics score``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import Display, print_json, print_latex, signature_line, write_csv
from capmetrics_lightning.cli.runs import Runs, load_runs
from capmetrics_lightning.cli.terminal import errors_in_flags, print_table, progress_bar, say
from capmetrics_lightning.data.formats.loading import read_labels
from capmetrics_lightning.data.references import References
from capmetrics_lightning.support.ids import some

if TYPE_CHECKING:
    from capmetrics_lightning.analysis.human import HumanBaseline

_LENGTHS = ("caption_length", "reference_length")


@click.command()
@click.argument("predictions", type=options.CAPTIONS)
@click.argument("references", type=options.CAPTIONS, nargs=-1)
@options.metric_options
@options.file_options
@click.option("--intervals", is_flag=True, help="Add bootstrap confidence intervals.")
@options.resampling_options
@click.option("--human", is_flag=True, help="Add the score of each reference against the others.")
@options.floor_option
@click.option(
    "--slices",
    metavar="GROUPS",
    help="Add scores by caption_length, by reference_length, or by the group that a file gives each id.",
)
@click.option("--slice-field", metavar="NAME", help="The key or column of the groups in that file, if not guessed.")
@options.display_options
@click.option("--csv", type=options.OUTPUT_FILE, help="Write each clip's caption and scores to this file.")
@click.option("--save", type=options.OUTPUT_FILE, help="Write the whole report, for `compare` and `report`.")
def score(predictions: Path, references: tuple[Path, ...], **flags: Any) -> None:
    """Score PREDICTIONS against REFERENCES.

    Both may be a data set's own file, JSON, JSON Lines, CSV, TSV, a spreadsheet, Parquet or one caption a line.
    REFERENCES may be left out if PREDICTIONS holds them too, or if no metric needs them. They may be several files of
    one caption a line or, for timed events, of one annotation each.

    PREDICTIONS may be a saved report. By itself it is shown as it is; with REFERENCES or --metrics it is scored anew.
    """
    display = options.take(Display, flags)
    labels_path = None if flags["slices"] in (None, *_LENGTHS) else Path(flags["slices"])
    options.check_outputs([flags["csv"], flags["save"]], [predictions, *references, labels_path])
    labels = _labels(labels_path, flags["slice_field"], flags["encoding"])
    runs = load_runs([predictions], references, flags, may_rescore=True)
    if runs.references is None and (flags["human"] or flags["slices"] == "reference_length"):
        raise click.UsageError("--human and --slices reference_length need REFERENCES.")
    (report,) = runs.reports
    if flags["human"] and report.events is not None:
        raise click.UsageError("--human is for captions. For timed events, score one annotation file against another.")
    if flags["save"]:
        report.save(flags["save"])
    if flags["csv"]:
        write_csv(flags["csv"], report)

    from capmetrics_lightning.analysis.intervals import confidence_intervals
    from capmetrics_lightning.analysis.slices import scores_by_slice

    results: dict[str, Any] = {}
    if flags["intervals"]:
        results["intervals"] = confidence_intervals(report, **options.resampling(flags))
    if flags["slices"]:
        groups = flags["slices"] if labels is None else _groups(labels, runs)
        results["slices"] = scores_by_slice(report, groups, references=runs.references)
    notes = report.notes() + [
        note
        for part, table in results.items()
        for note in (*(f"{key} has no {part}: {reason}." for key, reason in table.left_out.items()), *table.notes)
    ]
    if runs.blind:
        notes += runs.blind.notes(report.corpus)
    if flags["human"]:
        results["human"] = _human(runs, flags["clean"] is not False)
    if display.as_json:
        _print_json(runs, results, notes, flags)
    elif display.latex:
        _print_latex(Path(predictions).stem, runs, results, display)
        for note in (*runs.unmatched_notes(), *notes):
            say(note, err=True)
    else:
        _print_tables(runs, results, notes, display, flags["confidence"])


def _labels(path: Path | None, field: str | None, encoding: str | None) -> dict[str, str] | None:
    if path is None:
        if field:
            raise click.UsageError("--slice-field goes with --slices FILE.")
        return None
    if not path.exists():
        raise click.UsageError(f"--slices takes {', '.join(_LENGTHS)} or a file, and there is no file {path}.")
    with errors_in_flags({"caption_field=": "--slice-field", "with id_field=": "'id' in the file"}):
        return read_labels(path, field, encoding)


def _groups(labels: dict[str, str], runs: Runs) -> dict[str, str | int | None]:
    segments = runs.references.segments if isinstance(runs.references, References) else {}
    ids = list(runs.reports[0].captions)
    groups = {name: labels.get(name, labels.get(segments[name].video) if name in segments else None) for name in ids}
    found = set(groups.values()) - {None}
    if not found:
        raise ValueError(f"The file of --slices has ids such as {some(list(labels), 3)}, not {some(ids, 3)}.")
    # As text, group 10 would come before group 2.
    are_numbers = all(label and label.isascii() and label.isdigit() and str(int(label)) == label for label in found)
    return {name: int(label) if label and are_numbers else label for name, label in groups.items()}


def _human(runs: Runs, clean: bool) -> "HumanBaseline":
    from capmetrics_lightning.analysis.human import human_baseline

    assert isinstance(runs.references, References)
    scored = {name: runs.references[name] for name in runs.reports[0].captions}
    with progress_bar() as progress:
        progress.add_task("human baseline", total=None)
        return human_baseline(scored, runs.metrics, videos=runs.videos, clean=clean)


def _print_json(runs: Runs, results: dict[str, Any], notes: list[str], flags: dict[str, Any]) -> None:
    (report,) = runs.reports
    unmatched = next(iter(runs.unmatched.values()), {"predictions": 0, "references": 0})
    content = {"corpus": report.corpus, "counts": report.counts, "unmatched": unmatched, "signature": report.signature}
    extras: dict[str, Any] = {"counts_by_metric": report.counts_by_metric}
    extras |= {"withheld": report.withheld, "cannot_rank": report.cannot_rank}
    if "intervals" in results:
        extras |= {"intervals": dict(results["intervals"]), "resampling": options.resampling(flags)}
    if "human" in results:
        extras["human"] = results["human"]
    if runs.blind:
        extras["floor"] = runs.blind.floor
        extras["blind_baselines"] = {kind: part.corpus for kind, part in runs.blind.items()}
    if "slices" in results:
        parts = results["slices"].items()
        extras["slices"] = {group: {"clips": part.counts["scored"], "corpus": part.corpus} for group, part in parts}
    print_json("scores", {**content, **extras, "notes": notes})


def _print_latex(name: str, runs: Runs, results: dict[str, Any], display: Display) -> None:
    corpus = runs.reports[0].corpus
    rows = [(name, corpus), *((str(group), part.corpus) for group, part in results.get("slices", {}).items())]
    if "human" in results:
        rows.append(("human", results["human"].corpus))
    if runs.blind:
        rows.append(("floor", runs.blind.floor))
    grid = [["", *corpus], *([title, *(display.number(scores.get(key)) for key in corpus)] for title, scores in rows)]
    if "intervals" in results:
        grid.insert(2, ["", *(_interval(results, key, display) for key in corpus)])
    print_latex(grid)


def _print_tables(runs: Runs, results: dict[str, Any], notes: list[str], display: Display, confidence: float) -> None:
    (report,) = runs.reports
    keys = list(report.corpus)
    columns = [["metric", *keys], [f"score{display.scale}", *map(display.number, report.corpus.values())]]
    if "intervals" in results:
        columns.append([f"{100 * confidence:g}% interval", *(_interval(results, key, display) for key in keys)])
    if "human" in results:
        columns.append(["human", *(display.number(results["human"].corpus[key]) for key in keys)])
    if runs.blind:
        columns.append(["floor", *map(display.number, map(runs.blind.floor.get, keys))])
    print_table(list(zip(*columns, strict=True)))
    if "slices" in results:
        rows = [
            [str(group), str(part.counts["scored"]), *(display.number(part.corpus.get(key)) for key in keys)]
            for group, part in results["slices"].items()
        ]
        say()
        print_table([[f"slice{display.scale}", "clips", *keys], *rows])
    say()
    say(f"Clips: {report.describe_counts()}.")
    for note in (*runs.unmatched_notes(), *notes, f"Signature: {signature_line(report.signature)}"):
        say(note)


def _interval(results: dict[str, Any], key: str, display: Display) -> str:
    interval = results["intervals"].get(key)
    return "-" if interval is None else display.bounds(interval.low, interval.high)
