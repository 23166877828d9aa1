"""Writing the runs of one or more systems as one HTML file."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from statistics import fmean
from string import ascii_uppercase
from typing import Any

from capmetrics_lightning.analysis.comparison import compare_on
from capmetrics_lightning.analysis.errors import ErrorProfile, metrics_with_findings, why_no_findings
from capmetrics_lightning.analysis.floor import BlindBaselines
from capmetrics_lightning.analysis.html.answer import against_floor, ranking, which_is_best
from capmetrics_lightning.analysis.html.charts import histogram, whiskers
from capmetrics_lightning.analysis.html.clips import Texts, clip_columns
from capmetrics_lightning.analysis.html.moments import moments
from capmetrics_lightning.analysis.html.previews import make_previews
from capmetrics_lightning.analysis.html.rendering import write_page
from capmetrics_lightning.analysis.intervals import Interval, confidence_intervals
from capmetrics_lightning.analysis.outline import Outline
from capmetrics_lightning.analysis.reduction import require_report
from capmetrics_lightning.analysis.resampling import Resampling
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.analysis.terms import Terms, reasons_for_withholding
from capmetrics_lightning.data.events.batch import readable_references
from capmetrics_lightning.data.events.video_references import AnyReferences, as_any_references, as_video_references
from capmetrics_lightning.data.references import References
from capmetrics_lightning.scoring.default_set import PARAGRAPH_WORDS
from capmetrics_lightning.scoring.findings import ERROR_VERDICTS, KINDS
from capmetrics_lightning.scoring.report import (
    Report,
    default_headline,
    lower_bleu_keys,
    other_references_notes,
    score_directions,
)
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import warning_once, without_warnings
from capmetrics_lightning.text.statements import words_of

_LETTERS = ("A", "B")
# They read meaning, and above chance, so they come before the metrics that count words.
_HEADLINES = ("detail", "visual_fidelity", "fidelity")


def write_html_report(
    path: PathLike,
    report: Report | Mapping[str, Report],
    other: Report | None = None,
    *more: Report,
    references: Mapping[Any, Sequence[Any]] | None = None,
    videos: Any = None,
    names: Sequence[str] = _LETTERS,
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
    """Write a page that says which system is best and what each gets wrong. It loads nothing from anywhere else.

    Args:
        path: The file to write, atomically.
        report: The run of a system, or a mapping from the names of several to their runs. The first is the baseline.
        other: A second run. Differences are from the first, on the clips that all runs scored.
        more: Further runs.
        references: The references or true events by id, which a report does not hold, to show beside the captions.
        videos: A folder or mapping in which ids are looked up for previews.
        names: What the runs are called.
        title: The page's heading.
        headline: The key that ranks the systems. By default it is ``detail`` or a Fidelity, or else the usual one.
        notes: Caveats of yours, to show with the page's own.
        floor: A result of ``blind_baselines``. It adds a column, and a note for a run that is not above it.
        previews: The most clips that get a preview. Those at both ends of the ranking come first. They also get the
            frames that support their statements under ``AudioVisualScore``.
        confidence: As for ``compare``, like ``resamples``, ``seed`` and ``intersect``.
    """
    runs, names = _named_runs(report, [run for run in (other, *more) if run is not None], names)
    whole_number("previews", previews, 0)
    options: dict[str, Any] = {"confidence": confidence, "resamples": resamples, "seed": seed}
    check = as_any_references if runs[0].events is None else as_video_references
    known = None if references is None else check(references)
    terms = Terms([(name, Outline.of(run, known)) for name, run in zip(names, runs, strict=True)])
    keys = list(dict.fromkeys(key for run in runs for key in run.corpus))
    if not keys:
        raise ValueError(f"The report has no scores to show.{reasons_for_withholding(terms)}")
    if headline and headline not in keys:
        raise ValueError(f"headline={headline!r} is none of the report's keys: {keys}.{reasons_for_withholding(terms)}")
    compared, resampling, higher = list(map(terms.applied_to, runs)), Resampling(**options), score_directions(*runs)
    directions = {key: None if key in terms.unranked else higher[key] for key in keys}
    passed_over = {*terms.unranked, *lower_bleu_keys(runs[0])}
    can_rank = [key for key in keys if key not in passed_over and all(key in run.corpus for run in compared)]
    headline = headline or next((key for key in _HEADLINES if key in can_rank), default_headline(can_rank or keys))
    beside = [key for run in runs for part in run.statistics.values() if headline in part.keys for key in part.keys]
    keys.sort(key=lambda key: (key != headline, key not in beside))
    order = ranking(compared, headline, directions[headline])
    order += [number for number in range(len(runs)) if number not in order]

    def p_value(first: Report, second: Report) -> float:
        pair = Terms([("", Outline.of(run, known)) for run in (first, second)])
        found = compare_on(pair, first, second, resampling, intersect=True).get(headline)
        return found.p_value if found else math.nan

    with warning_once():
        differences = [compare_on(terms, runs[0], run, resampling, intersect) for run in runs[1:]]
        intervals = [confidence_intervals(run, **options) for run in compared]
    best, level = order[0], 1 - confidence
    with without_warnings():
        answer = [which_is_best(compared, names, headline, directions, p_value, level)] if runs[1:] else []
        answer += [against_floor(compared[best], names[best], headline, directions[headline], floor, p_value, level)]
    profiles = _profiles(compared, resampling)
    tables: list[Table[str, Any]] = [*intervals, *differences]
    ids = sorted({clip for run in runs for clip in run.captions})
    shown_references, reference_notes = _references_of(ids, known)
    if isinstance(known, References) and videos is not None:
        videos = known.locate_videos(videos)
    images, preview_notes = make_previews(videos, _extremes_first(runs, ids, headline), previews)
    reference_notes = reference_notes or [note for run in runs for note in other_references_notes(run, known)]
    table_notes = (note for table in tables for note in table.notes)
    named = zip(names, compared, strict=True)
    floor_notes = [note for name, run in named for note in floor.notes(run.corpus, name)] if floor else []
    notes = [*notes, *floor_notes, *terms.notes, *table_notes, *reference_notes, *preview_notes]
    lengths = [round(fmean([len(words_of(text)) for text in run.captions.values()] or [0])) for run in runs]
    texts = Texts()
    columns = [
        {**clip_columns(run, ids, keys, profile, texts), "moments": moments(run, ids, videos, list(images))}
        for run, profile in zip_longest(runs, profiles)
    ]
    write_page(
        path,
        "page.html.jinja",
        "page.js",
        title=title,
        runs=compared,
        names=names,
        order=order,
        lengths=lengths,
        clips=[len(run.samples.get(headline, run.captions)) for run in compared],
        answer=answer,
        headline=headline,
        profiles=profiles,
        no_profiles="" if profiles else why_no_findings(compared),
        errors={
            verdict: [kind for kind in KINDS if any(one.by_verdict[verdict].get(kind) for one in profiles)]
            for verdict in ERROR_VERDICTS
        },
        keys=keys,
        higher=higher,
        floor=floor and floor.floor,
        intervals=intervals,
        differences=differences,
        left_out={key: reason for table in tables for key, reason in table.left_out.items()},
        notes=list(dict.fromkeys(notes)),
        whiskers=whiskers(_points(compared, intervals, headline, floor)),
        histograms={key: histogram([run.samples.get(key, {}).values() for run in compared]) for key in keys},
        data={
            "names": names,
            "keys": keys,
            "headline": headline,
            "higherIsBetter": [directions[key] for key in keys],
            "ids": ids,
            "runs": columns,
            "texts": list(texts),
            "areLong": len(runs) * max(lengths) >= 2 * PARAGRAPH_WORDS,
            "references": shown_references,
            "previews": list(images.items()),
        },
        **options,
    )


def _named_runs(first: Any, others: list[Report], names: Sequence[str]) -> tuple[list[Report], list[str]]:
    if isinstance(first, Mapping) and first and not others:
        return list(map(require_report, first.values())), list(map(str, first))
    runs = list(map(require_report, [first, *others]))
    if names is _LETTERS:
        names = [*ascii_uppercase, *map(str, range(27, len(runs) + 1))] if others else ["The system"]
    if isinstance(names, str) or len(names) < len(runs):
        raise ValueError(f"names must be a list with a name for each run, not {names!r}.")
    return runs, list(map(str, names[: len(runs)]))


def _profiles(runs: list[Report], resampling: Resampling) -> list[ErrorProfile]:
    profiles = [ErrorProfile(run, metric) for metric in metrics_with_findings(runs)[:1] for run in runs]
    for profile in profiles[1:]:
        profile.hold_against(profiles[0], resampling)
    return profiles


def _points(
    runs: list[Report], intervals: Sequence[Mapping[str, Interval]], key: str, blind: BlindBaselines | None
) -> dict[int | str, tuple[float, float, float]]:
    """Return each run's score between its bounds, and the floor."""
    points: dict[int | str, tuple[float, float, float]] = {}
    for number, (run, table) in enumerate(zip(runs, intervals, strict=True)):
        low, high = (table[key].low, table[key].high) if key in table else (math.nan, math.nan)
        points[number] = low, run.corpus.get(key, math.nan), high
    return points | {"floor": (math.nan, blind.floor.get(key, math.nan) if blind else math.nan, math.nan)}


def _references_of(ids: list[str], known: AnyReferences | None) -> tuple[list[Any], list[str]]:
    if known is None:
        return [()] * len(ids), []
    missing = [clip for clip in ids if clip not in known]
    notes = [f"The references given for this page lack {len(missing)} clips: {some(missing)}."] if missing else []
    return [readable_references(known[clip]) if clip in known else () for clip in ids], notes


def _extremes_first(runs: list[Report], ids: list[str], key: str) -> list[str]:
    def standing(clip: str) -> float:
        scores = [run.samples.get(key, {}).get(clip, math.nan) for run in runs]
        return scores[1] - scores[0] if len(scores) == 2 else fmean(scores)

    # Rounded as on the page, so that both break ties alike.
    standings = {clip: round(value, 6) for clip in ids if math.isfinite(value := standing(clip))}
    ends = zip(*(sorted(standings, key=standings.__getitem__, reverse=down) for down in (True, False)), strict=True)
    return list(dict.fromkeys([*(clip for pair in ends for clip in pair), *ids]))
