"""Writing one run, or a pair of runs, as one HTML file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.analysis.comparison import compare_on
from capmetrics_lightning.analysis.floor import BlindBaselines
from capmetrics_lightning.analysis.html.charts import histogram, whiskers
from capmetrics_lightning.analysis.html.highlights import highlights
from capmetrics_lightning.analysis.html.moments import moments
from capmetrics_lightning.analysis.html.previews import make_previews
from capmetrics_lightning.analysis.html.rendering import write_page
from capmetrics_lightning.analysis.intervals import confidence_intervals
from capmetrics_lightning.analysis.outline import Outline
from capmetrics_lightning.analysis.reduction import require_report
from capmetrics_lightning.analysis.resampling import Resampling
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.analysis.terms import Terms, reasons_for_withholding
from capmetrics_lightning.data.events.batch import readable_references
from capmetrics_lightning.data.events.video_references import AnyReferences, as_any_references, as_video_references
from capmetrics_lightning.data.references import References
from capmetrics_lightning.scoring.report import Report, default_headline, other_references_notes, score_directions
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import warning_once


def write_html_report(
    path: PathLike,
    report: Report,
    other: Report | None = None,
    *,
    references: Mapping[Any, Sequence[Any]] | None = None,
    videos: Any = None,
    names: Sequence[str] = ("A", "B"),
    title: str = "Caption report",
    headline: str | None = None,
    notes: Sequence[str] = (),
    floor: BlindBaselines | None = None,
    previews: int = 24,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
    intersect: bool = False,
) -> None:
    """Write a page with scores, intervals, distributions and every clip. It loads nothing from anywhere else.

    Args:
        path: The file to write, atomically.
        report: The run; in a pair, the baseline.
        other: A second run. Differences are ``other`` minus ``report``. Both are scored on the clips that both scored.
        references: The references or true events by id, which a report does not hold, to show beside the captions.
        videos: A folder or mapping in which ids are looked up for previews.
        names: What the two runs of a pair are called.
        title: The page's heading.
        headline: The key that ranks clips when the page opens; by default the usual one, among those that can rank.
        notes: Caveats of yours, to show with the page's own.
        floor: A result of ``blind_baselines``. It adds a column, and a note for a run that is not above it.
        previews: The most clips that get a preview. Those at both ends of the ranking come first. They also get the
            frames that support their statements under ``AudioVisualScore``.
        confidence: As for ``compare``, like ``resamples``, ``seed`` and ``intersect``.
    """
    runs = [report] if other is None else [report, other]
    if isinstance(names, str) or len(names) < len(runs):
        raise ValueError(f"names must be a list with a name for each run, not {names!r}.")
    whole_number("previews", previews, 0)
    options: dict[str, Any] = {"confidence": confidence, "resamples": resamples, "seed": seed}
    check = as_any_references if require_report(report).events is None else as_video_references
    known = None if references is None else check(references)
    terms = Terms([(name, Outline.of(require_report(run), known)) for name, run in zip(names, runs, strict=False)])
    keys = list(dict.fromkeys(key for run in runs for key in run.corpus))
    if not keys:
        raise ValueError(f"The report has no scores to show.{reasons_for_withholding(terms)}")
    if headline and headline not in keys:
        raise ValueError(f"headline={headline!r} is none of the report's keys: {keys}.{reasons_for_withholding(terms)}")
    compared = list(map(terms.applied_to, runs))
    with warning_once():
        differences = None if other is None else compare_on(terms, report, other, Resampling(**options), intersect)
        intervals = [confidence_intervals(run, **options) for run in compared]
    tables: list[Table[str, Any]] = [*intervals, *([] if differences is None else [differences])]
    higher = score_directions(*runs)
    ids = sorted({clip for run in runs for clip in run.captions})
    ranking = [key for key in keys if key not in terms.unranked and all(key in run.corpus for run in compared)]
    headline = headline or default_headline(ranking or keys)
    shown_references, reference_notes = _references_of(ids, known)
    if isinstance(known, References) and videos is not None:
        videos = known.locate_videos(videos)
    images, preview_notes = make_previews(videos, _extremes_first(runs, ids, headline), previews)
    reference_notes = reference_notes or [note for run in runs for note in other_references_notes(run, known)]
    table_notes = (note for table in tables for note in table.notes)
    named = zip(names if other else ["The run"], runs, strict=False)
    floor_notes = [note for name, run in named for note in floor.notes(run.corpus, name)] if floor else []
    notes = [*notes, *floor_notes, *terms.notes, *table_notes, *reference_notes, *preview_notes]
    write_page(
        path,
        "page.html.jinja",
        "page.js",
        title=title,
        runs=compared,
        names=names[: len(runs)],
        keys=keys,
        higher=higher,
        floor=floor and floor.floor,
        intervals=intervals,
        differences=differences,
        left_out={key: reason for table in tables for key, reason in table.left_out.items()},
        notes=list(dict.fromkeys(notes)),
        whiskers={key: whiskers([table.get(key) for table in intervals]) for key in keys},
        histograms={key: histogram([run.samples.get(key, {}).values() for run in compared]) for key in keys},
        data={
            "names": list(map(str, names[: len(runs)])),
            "keys": keys,
            "headline": headline,
            "higherIsBetter": [None if key in terms.unranked else higher[key] for key in keys],
            "ids": ids,
            "runs": [{**_columns(run, ids, keys), "moments": moments(run, ids, videos, list(images))} for run in runs],
            "references": shown_references,
            "previews": list(images.items()),
        },
        **options,
    )


def _columns(run: Report, ids: list[str], keys: list[str]) -> dict[str, Any]:
    def column(scores: Mapping[str, float]) -> list[float | None]:
        found = (scores.get(clip, math.nan) for clip in ids)
        return [round(score, 6) if math.isfinite(score) else None for score in found]

    return {
        "captions": [run.captions.get(clip) for clip in ids],
        "scores": [column(run.samples.get(key, {})) for key in keys],
        "details": [list(run.details.get(clip, {}).items()) for clip in ids],
        "highlights": highlights(run, ids),
    }


def _references_of(ids: list[str], known: AnyReferences | None) -> tuple[list[Any], list[str]]:
    if known is None:
        return [()] * len(ids), []
    missing = [clip for clip in ids if clip not in known]
    notes = [f"The references given for this page lack {len(missing)} clips: {some(missing)}."] if missing else []
    return [readable_references(known[clip]) if clip in known else () for clip in ids], notes


def _extremes_first(runs: list[Report], ids: list[str], key: str) -> list[str]:
    def standing(clip: str) -> float:
        scores = [run.samples.get(key, {}).get(clip, math.nan) for run in runs]
        return scores[0] if len(scores) == 1 else scores[1] - scores[0]

    # Rounded as on the page, so that both break ties alike.
    standings = {clip: round(value, 6) for clip in ids if math.isfinite(value := standing(clip))}
    ends = zip(*(sorted(standings, key=standings.__getitem__, reverse=down) for down in (True, False)), strict=True)
    return list(dict.fromkeys([*(clip for pair in ends for clip in pair), *ids]))
