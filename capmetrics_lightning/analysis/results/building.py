"""From the runs of several systems to their table."""

import math
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from capmetrics_lightning.analysis.comparison import statistics_form
from capmetrics_lightning.analysis.floor import BlindBaselines
from capmetrics_lightning.analysis.outline import Outline, are_of_the_same_clips, signature_differences
from capmetrics_lightning.analysis.reduction import find_reducers
from capmetrics_lightning.analysis.resampling import FEW_CLIPS, Resampling, clips_with_a_score
from capmetrics_lightning.analysis.results.published import published_cells, published_remark
from capmetrics_lightning.analysis.results.published_rows import published_rows
from capmetrics_lightning.analysis.results.significance import holm, p_values
from capmetrics_lightning.analysis.results.table import FLOOR, Cell, Place, ResultsTable, heading
from capmetrics_lightning.analysis.terms import Notes, Terms, reasons_for_withholding, warn_of
from capmetrics_lightning.data.formats.json_layouts import is_saved_report
from capmetrics_lightning.scoring.evaluation import evaluate
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.scoring.report import Report, score_directions
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import matching_files
from capmetrics_lightning.support.warning_types import ComparisonWarning, InputWarning, SetupWarning, WithheldWarning

Seeds = dict[str, list[Report]]


def results_table(
    systems: Mapping[str, Any],
    references: Any = None,
    metrics: Sequence[MetricLike] | MetricLike | None = None,
    *,
    baseline: str | None = None,
    keys: Sequence[str] | None = None,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
    intersect: bool = False,
    floor: BlindBaselines | Mapping[str, BlindBaselines] | None = None,
    published: Any = None,
    published_scale: int | None = None,
) -> ResultsTable:
    """Return each system's mean and deviation over its seeds, the best, and which differ from the baseline.

    The test covers the choice of clips and of seeds, and is corrected for all tests of the table. Signatures that
    differ within a data set give a warning and stay in the result's ``notes``.

    A key is compared on the clips that every run on its data set scored. One that cannot rank in some run, or whose
    metric has several revisions among the runs, has no best and no test.

    Args:
        systems: For each name, a list with a run for each seed; or such lists by the name of a data set. A run is a
            ``Report``, the file of one, or predictions as ``evaluate`` takes them. A path may have wildcards.
        references: For runs that are predictions. With named data sets, a mapping from those names to references.
        metrics: For runs that are predictions, as in ``evaluate``.
        baseline: By default the system named ``base`` or ``baseline``, or else the first.
        keys: The scores to show and test; by default all.
        confidence: A difference is marked where its corrected p-value is at most ``1 - confidence``.
        resamples: How often the clips are drawn.
        seed: Fixes the draws.
        intersect: Use the clips that all runs on a data set have. Without it, different clips are an error.
        floor: A result of ``blind_baselines``, or one for each named data set. It adds a row, and the legend names the
            systems that are not above it.
        published: Rows from papers, such as ``{"SwinBERT": {"BLEU-4": 41.9, "CIDEr": 53.8}}``; such scores by the name
            of a data set; or the file of a table with the columns ``system``, perhaps ``data set``, and one a metric.
            They stand first, are marked, are not tested and are never the best.
        published_scale: 100 if those scores are times 100, or 1 if they are on the library's scale. By default they
            are times 100, and one that could be on either scale is an error. One with ``%`` is always times 100.

    Example:
        >>> references = [["a dog"]] * 100
        >>> def run(right):
        ...     return ["a dog"] * right + ["two cats"] * (100 - right)
        >>> systems = {"base": [run(20), run(25), run(30)], "ours": [run(70), run(80), run(90)]}
        >>> cell = results_table(systems, references, ["rouge_l"])["ours", "rouge_l"]
        >>> round(cell.mean, 3), round(cell.deviation, 3), cell.verdict
        (0.8, 0.1, 'better')
    """
    resampling, level = Resampling(confidence, resamples, seed), round(1 - confidence, 12)
    if not (isinstance(systems, Mapping) and systems and all(isinstance(name, str) for name in systems)):
        raise TypeError(f"systems must map each system's name to its runs, not be {systems!r:.80}.")
    if floor is not None and FLOOR in systems:
        raise ValueError(f"The floor's row is named {FLOOR!r}, and so is a system. Rename the system.")
    if published_scale not in (None, 1, 100):
        raise ValueError(f"published_scale must be 100 or 1, not {published_scale!r:.80}.")
    papers = [] if published is None else published_rows(published)
    for row in papers:
        if row.system in systems or (floor is not None and row.system == FLOOR):
            raise ValueError(f"{row.where}: {row.system!r:.80} also names a row that is computed here. Rename one.")
        if row.system == baseline:
            raise ValueError(f"{baseline!r} cannot be the baseline: a published row has no clips to test against.")
    if baseline is None:
        baseline = next((name for name in systems if name.casefold() in ("base", "baseline")), next(iter(systems)))
    if baseline not in systems:
        raise ValueError(f"The baseline {baseline!r} is none of the systems: {some(list(systems), 12)}.")
    data_sets = _reports(systems, references, None if metrics is None else make_metrics(metrics), intersect)
    outlines = {name: [(label, Outline.of(run)) for label, run in _named_runs(own)] for name, own in data_sets.items()}
    terms = {data_set: Terms(runs) for data_set, runs in outlines.items()}
    known = list(dict.fromkeys(key for own in data_sets.values() for _, run in _named_runs(own) for key in run.corpus))
    keys = known if keys is None else list(dict.fromkeys([keys] if isinstance(keys, str) else keys))
    withheld = reasons_for_withholding(*terms.values())
    if not keys or set(keys).difference(known, *(one.withheld for one in terms.values())):
        raise ValueError(f"The keys {keys} must be among those of the runs: {known}.{withheld}")
    cells: dict[Place, Cell] = {}
    notes: Notes = {}
    verdicts, remarks = {}, []
    for data_set, given in data_sets.items():
        own = _clip_notes(given, intersect) | _notes_on_runs(given, outlines[data_set])
        seeds = {system: list(map(terms[data_set].applied_to, runs)) for system, runs in given.items()}
        own |= terms[data_set].notes
        higher = score_directions(*(run for _, run in _named_runs(seeds)))
        ranking = [key for key in keys if higher.get(key) is not None and key not in terms[data_set].unranked]
        found = _cells(seeds, keys, {key: higher[key] for key in ranking}, own)
        for system, key, p_value in _tests(seeds, baseline, ranking, resampling, own):
            found[system, key] = replace(found[system, key], p_value=p_value)
            is_better = (found[system, key].mean > found[baseline, key].mean) == higher[key]
            verdicts[Place(system, data_set, key)] = "better" if is_better else "worse"
        prefix = f"{data_set}: " if data_set else ""
        if blind := floor if isinstance(floor, BlindBaselines | None) else floor.get(data_set):
            for system in seeds:
                means = {key: cell.mean for (own_system, key), cell in found.items() if own_system == system}
                remarks += [prefix + note for note in blind.notes(means, system)]
            found |= {(FLOOR, key): Cell(score, math.nan, 1) for key, score in blind.floor.items() if key in keys}
        cells |= {Place(system, data_set, key): cell for (system, key), cell in found.items()}
        notes |= {prefix + note: kind for note, kind in own.items()}
        remarks += [prefix + remark for remark in _remarks(terms[data_set], keys)]
    for place, corrected in zip(verdicts, holm([cells[place].p_value for place in verdicts]), strict=True):
        verdict = verdicts[place] if corrected <= level else ""
        cells[place] = replace(cells[place], corrected_p_value=corrected, verdict=verdict)
    if not cells:
        raise ValueError(f"No system has any of the keys {keys} in all its runs, on clips that all scored.{withheld}")
    rows = [*systems, FLOOR]
    cells = dict(sorted(cells.items(), key=lambda item: rows.index(item[0].system)))
    if papers:
        copied = published_cells(papers, cells, published_scale, notes)
        cells, remarks = copied | cells, [published_remark(papers, copied), *remarks]
    return ResultsTable(cells, baseline, level, warn_of(notes), remarks)


def _reports(systems: Mapping[str, Any], references: Any, metrics: Any, intersect: bool) -> dict[str, Seeds]:
    data_sets: dict[str, Seeds] = {}
    for system, given in systems.items():
        for data_set, listed in given.items() if isinstance(given, Mapping) else [("", given)]:
            runs: list[Any] = []
            for run in listed if isinstance(listed, list | tuple) else [listed]:
                try:
                    runs += matching_files(run) if isinstance(run, str | os.PathLike) else [run]
                except FileNotFoundError as error:
                    raise FileNotFoundError(f"{error} Give {system!r} a list of runs: [run], even for one.") from None
            if not runs:
                raise ValueError(f"The system {system!r} has no runs. Give it a list with one for each seed.")
            for position, run in enumerate(runs):
                if isinstance(run, str | os.PathLike) and is_saved_report(run):
                    runs[position] = Report.load(run)
                elif not isinstance(run, Report):
                    runs[position] = evaluate(run, _references_of(data_set, references), metrics, intersect=intersect)
            data_sets.setdefault(str(data_set), {})[system] = runs
    if "" in data_sets and len(data_sets) > 1:
        raise ValueError(f"The data set of {some(list(data_sets['']))} has no name, but others have. Name all or none.")
    return data_sets


def _references_of(data_set: str, references: Any) -> Any:
    if not data_set or references is None:
        return references
    if not (isinstance(references, Mapping) and data_set in references):
        raise ValueError(f"references must map the name of each data set, such as {data_set!r}, to its references.")
    return references[data_set]


def _named_runs(seeds: Seeds) -> list[tuple[str, Report]]:
    return [
        (f"{system} (run {number})" if len(runs) > 1 else system, run)
        for system, runs in seeds.items()
        for number, run in enumerate(runs, 1)
    ]


def _clip_notes(seeds: Seeds, intersect: bool) -> Notes:
    named = _named_runs(seeds)
    if are_of_the_same_clips([run for _, run in named]):
        return {}
    shared = set.intersection(*(set(run.captions) for _, run in named))
    name, larger = next((name, run) for name, run in named if len(run.captions) > len(shared))
    extra = sorted(larger.captions.keys() - shared)
    problem = f"The runs are of different clips: {name} has {len(extra)} that another lacks ({some(extra)})."
    if not (shared and intersect):
        remedy = f"Pass intersect=True to use the {len(shared)} that all have." if shared else "None is in all."
        raise ValueError(f"{problem} {remedy}")
    note = f"{problem} The {len(shared)} in all are used, but weights such as CIDEr's idf remain each run's own."
    return {note: ComparisonWarning}


def _notes_on_runs(seeds: Seeds, outlines: list[tuple[str, Outline]]) -> Notes:
    named, (first_name, first) = _named_runs(seeds), outlines[0]
    notes: Notes = {}
    for position, (name, run) in enumerate(named):
        if twin := next((other for other, earlier in named[:position] if earlier.captions == run.captions), None):
            note = f"{twin} and {name} have the same captions. A run that is given twice counts as two seeds."
            notes[note] = InputWarning
    differing: dict[str, list[str]] = {}
    for name, outline in outlines:
        if differences := "; ".join(signature_differences(first.signature, outline.signature)):
            differing.setdefault(differences, []).append(name)
    for differences, names in differing.items():
        note = f"The signatures of {first_name} and {', '.join(names)} differ, so the scores may not be comparable"
        notes[f"{note}: {differences}."] = ComparisonWarning
    return notes


def _remarks(terms: Terms, keys: list[str]) -> Iterator[str]:
    """Say in the table's own legend what its reader must know, who sees no warning."""
    for key in keys:
        if key in terms.narrowed:
            yield f"{heading(key)} is on the {terms.narrowed[key]} clips that every run scored."
        if key in terms.unranked:
            yield f"{heading(key)} has no marks, since {terms.unranked[key]}."
        if key in terms.withheld:
            yield f"{heading(key)} is withheld where it has no score."


def _cells(seeds: Seeds, keys: list[str], higher: dict[str, bool | None], notes: Notes) -> dict[tuple[str, str], Cell]:
    """``higher`` tells whether higher is better, for the keys that have a best."""
    cells = {}
    for key in keys:
        column = {}
        for system, runs in seeds.items():
            scores = [run.corpus[key] for run in runs if math.isfinite(run.corpus.get(key, math.nan))]
            if len(scores) == len(runs):
                deviation = statistics.stdev(scores) if len(scores) > 1 else math.nan
                column[system] = Cell(statistics.fmean(scores), deviation, len(scores))
            elif scores:
                notes[f"{key} is left out for {system}: only {len(scores)} of its runs have it."] = WithheldWarning
        best = (max if higher.get(key) else min)((cell.mean for cell in column.values()), default=0)
        for system, cell in column.items():
            is_best = key in higher and len(column) > 1 and math.isclose(cell.mean, best, rel_tol=1e-12)
            cells[system, key] = replace(cell, is_best=is_best)
    return cells


def _tests(
    seeds: Seeds, baseline: str, keys: list[str], resampling: Resampling, notes: Notes
) -> Iterator[tuple[str, str, float]]:
    if baseline not in seeds:
        notes[f"The baseline {baseline} has no runs, so nothing is tested."] = SetupWarning
    if baseline not in seeds or len(seeds) == 1:
        return
    if single := [system for system, runs in seeds.items() if len(runs) == 1]:
        note = f"{', '.join(single)}: with one run, the test cannot tell how far another seed would score."
        notes[note] = ComparisonWarning
    reducers = {system: [find_reducers(run)[0] for run in runs] for system, runs in seeds.items()}
    for system in (system for system in seeds if system != baseline):
        both, reports = reducers[baseline] + reducers[system], seeds[baseline] + seeds[system]
        found: dict[str, float] = {}
        for name, first in both[0].items():
            runs = [own[name] for own in both if name in own]
            if len(runs) == len(both) and all(statistics_form(run) == statistics_form(first) for run in runs):
                values = p_values(runs[: len(seeds[baseline])], runs[len(seeds[baseline]) :], resampling)
                found |= dict(zip(first.statistics.keys, values.tolist(), strict=True))
        for key in (key for key in keys if all(math.isfinite(run.corpus.get(key, math.nan)) for run in reports)):
            samples = [run.samples[key] for run in reports]
            if clips_with_a_score(list(set(samples[0]).intersection(*samples)), *samples) < FEW_CLIPS:
                notes[f"A key with fewer than {FEW_CLIPS} clips is not tested, as that is unreliable."] = (
                    WithheldWarning
                )
            elif math.isnan(found.get(key, math.nan)):
                notes[f"{key} is not tested, since it cannot be rebuilt alike from resampled clips."] = WithheldWarning
            else:
                yield system, key, found[key]
