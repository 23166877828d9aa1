"""``capmetrics agreement``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.metric_choice import MetricChoice
from capmetrics_lightning.cli.output import Display, print_json
from capmetrics_lightning.cli.runs import load_references
from capmetrics_lightning.cli.terminal import errors_in_flags, progress_bar
from capmetrics_lightning.data.judgments import HumanJudgments
from capmetrics_lightning.data.references import References

_ALL = "all"
_FIELD_FLAGS = {"id_field=": "--id-field", "caption_field=": "--caption-field", "rating_field=": "--rating-field"}


@click.command()
@click.argument("judgments", type=options.INPUT_FILE)
@click.argument("references", type=options.CAPTIONS, nargs=-1)
@options.metric_options
@click.option(
    "--max-references",
    metavar="COUNTS",
    default=_ALL,
    help="Use only the first so many references. Several counts, as in 1,3,all, show how agreement moves.",
)
@click.option(
    "--raters",
    type=click.Choice(["pooled", "each", "mean"]),
    help="Take each rating as an observation (the default), average the raters' taus (the default for VATEX-EVAL), "
    "or average each caption's ratings.",
)
@click.option("--id-field", metavar="NAME", help="The key or column of the ids in JUDGMENTS, if not guessed.")
@click.option("--caption-field", metavar="NAME", help="The key or column of the captions in JUDGMENTS.")
@click.option("--rating-field", metavar="NAME", help="The key or column of the ratings.")
@options.reference_options
@options.display_options
def agreement(judgments: Path, references: tuple[Path, ...], **flags: Any) -> None:
    """Measure how well metrics agree with people.

    JUDGMENTS is Flickr8k-Expert, VATEX-EVAL, PASCAL-50S, HAT or D-FOIL, which bring their references; ActivityNet-Fact;
    or a file of your own with the fields id, caption, rating (and rater, system) or id, better, worse (and category).
    With several files of REFERENCES, a clip has the references of all.
    """
    display, limits = options.take(Display, flags), _limits(flags["max_references"])
    if not references and any(flags[name] for name in ("split", "reference_field", "reference_id_field")):
        raise click.UsageError("--split, --reference-field and --reference-id-field need REFERENCES.")
    by_id = _joined([load_references(path, flags) for path in references]) if references else None
    videos = flags["videos"] if by_id is None else by_id.locate_videos(flags["videos"])
    fields = {name: flags[name] for name in ("id_field", "caption_field", "rating_field")}
    with errors_in_flags(_FIELD_FLAGS):
        loaded = HumanJudgments.load(judgments, by_id, **fields, encoding=flags["encoding"])

    from capmetrics_lightning.analysis.agreement import human_agreement

    metrics, tables = options.take(MetricChoice, flags).build(), {}
    with progress_bar() as progress:
        for limit in progress.track(limits, description="scoring"):
            tables[limit] = human_agreement(
                loaded, metrics, max_references=limit, raters=flags["raters"], videos=videos
            )
    keys = [key for metric in metrics for key in metric.result_keys]
    rows = [(key, limit, table[key]) for key in keys for limit, table in tables.items()]
    notes = _notes({limit: table.notes for limit, table in tables.items()})
    if display.as_json:
        listed = [{"key": key, "max_references": limit, **vars(row)} for key, limit, row in rows]
        settings = {metric.name: metric.settings for metric in metrics}
        print_json("agreement", {"agreement": listed, "metrics": settings, "notes": notes})
        return
    grid = [[f"metric{display.scale}", "references", *rows[0][2].cells()]]
    grid += [[key, str(limit or _ALL), *map(display.number, row.cells().values())] for key, limit, row in rows]
    display.print_grid(grid, notes)


def _joined(files: list[References]) -> References:
    if len(files) == 1:
        return files[0]
    clips = dict.fromkeys(clip for file in files for clip in file)
    return References({clip: [text for file in files for text in file.get(clip, ())] for clip in clips})


def _limits(text: str) -> list[int | None]:
    counts = [count.strip() for count in text.split(",")]
    if not all(count == _ALL or (count.isdecimal() and int(count)) for count in counts):
        raise click.UsageError(f"--max-references takes counts from 1 on or {_ALL}, as in 1,3,{_ALL}, not {text!r}.")
    return list(dict.fromkeys(None if count == _ALL else int(count) for count in counts))


def _notes(by_limit: dict[int | None, Sequence[str]]) -> list[str]:
    """Return each note once, with the limits that it holds for unless it holds for all."""
    labelled = []
    for note in dict.fromkeys(note for notes in by_limit.values() for note in notes):
        limits = [str(limit or _ALL) for limit, notes in by_limit.items() if note in notes]
        labelled.append(note if len(limits) == len(by_limit) else f"With --max-references {','.join(limits)}: {note}")
    return labelled
