"""Writing the passes of runs as one HTML file with curves."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from capmetrics_lightning.analysis.html.rendering import write_page
from capmetrics_lightning.analysis.outline import signature_differences
from capmetrics_lightning.analysis.passes import Series
from capmetrics_lightning.support.storage import PathLike

_COLOURS = 8


def write_history(
    path: PathLike, title: str, runs: Sequence[Series], keys: Sequence[str], headline: str | None, clips: Sequence[str]
) -> None:
    """Write a page that loads nothing from anywhere else, and runs no script."""
    folders = list(dict.fromkeys(series.folder for series in runs))
    styles = {name: f"run{at % _COLOURS}{' dashed' * (at // _COLOURS % 2)}" for at, name in enumerate(folders)}
    groups: dict[tuple[Any, ...], list[Series]] = {}
    for series in runs:
        # Two experiments may both call their data "val".
        data = series.signature.get("clips"), series.signature.get("references")
        groups.setdefault((series.label, *data), []).append(series)
    sections = [_section(group, keys, headline) for group in groups.values()]
    sections.sort(key=lambda section: not section["charts"])
    notes = [note for series in runs for note in series.notes] + list(_notes_on_groups(list(groups.values())))
    values: dict[str, Any] = {"sections": sections, "styles": styles, "clips": clips, "notes": notes, "nan": math.nan}
    write_page(path, "history.html.jinja", more_style="history.css", title=title, **values)


def _section(group: list[Series], keys: Sequence[str], wanted: str | None) -> dict[str, Any]:
    columns = [key for key in keys if any(key in series.directions for series in group)]
    return {
        "name": group[0].label if len(group) > 1 else group[0].name,
        "runs": [(series, key := series.headline(wanted), series.best(key)) for series in group],
        "columns": columns,
        "charts": {key: chart for key in columns if (chart := _chart(group, key))},
    }


def _notes_on_groups(groups: list[list[Series]]) -> Iterator[str]:
    by_label: dict[str, Series] = {}
    for first, *others in groups:
        if (earlier := by_label.setdefault(first.label, first)) is not first:
            yield f"{first.name} is shown apart from {earlier.name}, since it has other clips or references."
        for other in others:
            if differences := "; ".join(signature_differences(first.signature, other.signature)):
                yield (
                    f"The signatures of {first.name} and {other.name} differ, so the scores may not be comparable: "
                    f"{differences}."
                )


def _chart(group: list[Series], key: str) -> dict[str, Any] | None:
    """Place the passes by their steps, in percent of the chart's width and height. Lone points make no chart."""
    scored = {run: [one for one in run.passes if math.isfinite(one.corpus.get(key, math.nan))] for run in group}
    if all(len({one.step for one in passes}) < 2 for passes in scored.values()):
        return None
    every = [one for passes in scored.values() for one in passes]
    first, last = min(one.step for one in every), max(one.step for one in every)
    low, high = min(one.corpus[key] for one in every), max(one.corpus[key] for one in every)
    curves = {
        run: [(_percent(one.step, first, last), _percent(one.corpus[key], high, low), one) for one in passes]
        for run, passes in scored.items()
        if passes
    }
    return {"curves": curves, "low": low, "high": high, "first": first, "last": last}


def _percent(value: float, start: float, end: float) -> float:
    return round(6 + 88 * (value - start) / (end - start), 2) if start != end else 50
