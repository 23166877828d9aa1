"""``capmetrics history``."""

from typing import TYPE_CHECKING, Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import Display, print_json
from capmetrics_lightning.cli.terminal import print_table, say

if TYPE_CHECKING:
    from capmetrics_lightning.analysis.passes import Series


@click.command()
@click.argument("folder", type=options.FOLDER_OR_URL)
@click.option("--clip", "clips", multiple=True, metavar="ID", help="Add this clip's captions. May be repeated.")
@click.option("--headline", metavar="KEY", help="The score that decides the best epoch; by default one that can rank.")
@options.keys_option
@click.option("--html", type=options.OUTPUT_FILE, help="Write a page with curves to this file.")
@options.json_option
@options.scale_option
@options.digits_option
def history(folder: str, clips: tuple[str, ...], headline: str | None, keys: list[str] | None, **flags: Any) -> None:
    """Show the scores by epoch and the best epoch, from the reports that a callback saved in or below FOLDER."""
    display = options.take(Display, flags)

    from capmetrics_lightning.analysis.passes import read_series
    from capmetrics_lightning.analysis.terms import reasons_for_withholding, warn_of
    from capmetrics_lightning.scoring.report import Report

    runs = read_series(folder, clips)
    options.check_outputs([flags["html"]], [one.path for series in runs for one in series.passes])
    known = list(dict.fromkeys(key for series in runs for key in series.directions))
    for key in filter(None, [headline, *(keys or ())]):
        if key not in known:
            withheld = reasons_for_withholding(*(series.terms for series in runs))
            raise ValueError(f"{key!r} is none of the reports' keys: {', '.join(known)}.{withheld}")
    for clip in clips:
        if not any(series.with_clip(clip) for series in runs):
            example = next(iter(Report.load(runs[0].passes[0].path).captions), "")
            raise ValueError(f"No report has the clip {clip!r}. Their ids are such as {example!r}.")
    notes = [note for series in runs for note in warn_of(series.notes)]
    if flags["html"]:
        from capmetrics_lightning.analysis.html.history import write_history

        write_history(flags["html"], f"History of {folder}", runs, keys or known, headline, clips)
    if display.as_json:
        print_json("history", {"series": [_as_json(series, headline) for series in runs], "notes": notes})
        return
    for series in runs:
        own = [key for key in keys or known if key in series.directions]
        _print_series(series, own, series.headline(headline), clips, display)
    if flags["html"]:
        say(f"Wrote {flags['html']}.")


def _as_json(series: "Series", wanted: str | None) -> dict[str, Any]:
    headline = series.headline(wanted)
    about = {"folder": series.folder, "label": series.label, "headline": headline or None}
    return {**about, "best": series.best(headline), "passes": series.passes}


def _print_series(series: "Series", keys: list[str], headline: str, clips: tuple[str, ...], display: Display) -> None:
    say(f"{series.name}{display.scale}")
    rows = [
        [f"{one.epoch:g}", str(one.step), *(display.number(one.corpus.get(key)) for key in keys)]
        for one in series.passes
    ]
    print_table([["epoch", "step", *keys], *rows])
    if best := series.best(headline):
        score = display.number(best.corpus[headline])
        say(f"Best {headline}: {score} at epoch {best.epoch:g}, step {best.step} ({best.path}).")
    elif reason := series.terms.unranked.get(headline):
        say(f"No epoch is the best by {headline}, since {reason}.")
    say()
    for clip in filter(series.with_clip, clips):
        rows = [
            [f"{one.epoch:g}", str(one.step), display.number(one.samples[clip].get(headline)), one.captions[clip]]
            for one in series.with_clip(clip)
        ]
        print_table([["epoch", "step", headline, f"caption of {clip}"], *rows], numeric=False)
        say()
