"""Paired tests of two runs on the same clips."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from capmetrics_lightning.analysis.outline import Outline, are_of_the_same_clips, signature_differences
from capmetrics_lightning.analysis.reduction import Reducer, find_reducers, require_report
from capmetrics_lightning.analysis.resampling import NOT_FINITE, Resampling, clips_with_a_score, few_clips_notes
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.analysis.terms import Notes, Terms, warn_of
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import ComparisonWarning

# Sums taken in another order differ in their last bits, which must not break a tie.
_TIE = 1e-12


@dataclass(frozen=True)
class Difference:
    """Two scores on the same clips. ``difference`` is ``b - a``, and ``low`` and ``high`` are its bounds."""

    a: float
    b: float
    difference: float
    low: float
    high: float
    p_value: float
    clips: int


def compare(
    report_a: Report,
    report_b: Report,
    *,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
    intersect: bool = False,
) -> Table[str, Difference]:
    """Return, by key, how far the second run lies above the first and whether chance explains it.

    The interval is a paired percentile bootstrap. The p-value is two-sided, from approximate randomization: the two
    captions of each clip swap sides at random. It is at least ``1 / (resamples + 1)``, and is not corrected for the
    number of scores. Differences between the signatures give a warning and stay in the result's ``notes``.

    A key is compared on the clips that both runs scored. One that cannot rank, or whose metric has another revision in
    each report, has NaN for its bounds and its p-value. With fewer than 50 clips, the bounds are NaN.

    Args:
        report_a: The baseline.
        report_b: The run that is held against it.
        confidence: The level of the interval.
        resamples: How many resamples the interval and the test each take.
        seed: Fixes the draws.
        intersect: Compare the clips that both reports have. Without it, different clips are an error.

    Example:
        >>> from capmetrics_lightning import evaluate
        >>> references = [["a dog"]] * 100
        >>> a = evaluate(["a dog", "two cats"] * 50, references, ["rouge_l"])
        >>> b = evaluate(["a dog"] * 100, references, ["rouge_l"])
        >>> result = compare(a, b)["rouge_l"]
        >>> result.difference, round(result.p_value, 3)
        (0.5, 0.001)
    """
    resampling = Resampling(confidence, resamples, seed)
    first, second = (Outline.of(require_report(report)) for report in (report_a, report_b))
    terms = Terms([("the first run", first), ("the second run", second)])
    return compare_on(terms, report_a, report_b, resampling, intersect)


def compare_on(
    terms: Terms, report_a: Report, report_b: Report, resampling: Resampling, intersect: bool
) -> Table[str, Difference]:
    """Return what ``compare`` does, on terms that are settled already."""
    (reducers_a, left_out_a), (reducers_b, left_out_b) = find_reducers(report_a), find_reducers(report_b)
    mismatches = [*clip_notes(report_a, report_b, intersect), *_signature_notes(report_a, report_b)]
    notes: Notes = {**dict.fromkeys(mismatches, ComparisonWarning), **terms.notes}
    differences: dict[str, Difference] = {}
    left_out = left_out_a | left_out_b
    for name, a in reducers_a.items():
        b = reducers_b.get(name)
        if b is None:
            continue
        keys, ids = a.statistics.keys, sorted(terms.clips[name])
        if not ids:
            left_out.update(dict.fromkeys(keys, "it scored no clip in both reports"))
        elif statistics_form(a) != statistics_form(b):
            left_out.update(dict.fromkeys(keys, "the two reports compute it from different statistics"))
        else:
            clips = [clips_with_a_score(ids, report_a.samples[key], report_b.samples[key]) for key in keys]
            tested = _tested(a.reduce, a.rows(ids), b.rows(ids), clips, resampling)
            differences |= {key: found for key, found in zip(keys, tested, strict=True) if found}
            left_out.update({key: NOT_FINITE for key in keys if key not in differences})
    for name, part in [*report_a.statistics.items(), *report_b.statistics.items()]:
        reason = "it is withheld" if name in terms.withheld else "the reports do not both have it from the same metric"
        left_out |= {key: reason for key in part.keys if key not in differences and key not in left_out}
    for key in differences.keys() & terms.unranked:
        differences[key] = replace(differences[key], low=math.nan, high=math.nan, p_value=math.nan)
    notes |= few_clips_notes({key: difference.clips for key, difference in differences.items()})
    return Table(differences, left_out, warn_of(notes))


def statistics_form(reducer: Reducer) -> tuple[object, ...]:
    """Return what must be equal for the rows of two reports to mean the same."""
    width = len(next(iter(reducer.statistics.rows.values()), ()))
    return reducer.owner.reduce, reducer.statistics.metric, reducer.statistics.keys, width


def mean_differences(rows_a: Floats, rows_b: Floats, resampling: Resampling) -> list[Difference]:
    """Return the difference in the mean of each column. The rows are those of the same clips."""
    found = _tested(np.divide, rows_a, rows_b, [len(rows_a)] * rows_a.shape[1], resampling)
    return [one for one in found if one]


def _tested(
    reduce: Callable[[Floats, int], Floats], rows_a: Floats, rows_b: Floats, clips: list[int], resampling: Resampling
) -> Iterator[Difference | None]:
    """Yield one for each score that ``reduce`` gives, or None if it is not finite in every resample."""
    count = len(rows_a)
    scores_a, scores_b = reduce(rows_a.sum(0), count).tolist(), reduce(rows_b.sum(0), count).tolist()
    drawn_a, drawn_b = np.hsplit(resampling.bootstrap_totals(np.hstack([rows_a, rows_b])), 2)
    swapped_a, swapped_b = resampling.swapped_totals(rows_a, rows_b)
    with np.errstate(invalid="ignore"):
        bootstrapped = reduce(drawn_b, count) - reduce(drawn_a, count)
        by_chance = reduce(swapped_b, count) - reduce(swapped_a, count)
    columns = zip(clips, scores_a, scores_b, bootstrapped.T, by_chance.T, strict=True)
    for scored, score_a, score_b, spread, chance in columns:
        if not np.isfinite([spread, chance]).all():
            yield None
            continue
        difference = score_b - score_a
        as_large = np.abs(chance) >= abs(difference) - _TIE * max(abs(score_a), abs(score_b))
        p_value = (int(as_large.sum()) + 1) / (len(chance) + 1)
        yield Difference(score_a, score_b, difference, *resampling.bounds(spread, scored), p_value, scored)


def clip_notes(a: Report, b: Report, intersect: bool) -> list[str]:
    """Refuse reports of different clips, or with ``intersect`` say how they differ."""
    if are_of_the_same_clips([a, b]):
        return []
    only_a, only_b = sorted(a.captions.keys() - b.captions.keys()), sorted(b.captions.keys() - a.captions.keys())
    sides = (("first", only_a), ("second", only_b))
    found = " and ".join(f"{len(ids)} only in the {side} ({some(ids)})" for side, ids in sides if ids)
    shared = len(a.captions) - len(only_a)
    if not (shared and intersect):
        remedy = f"Pass intersect=True to compare the {shared} in both." if shared else "They have none in common."
        raise ValueError(f"The reports are of different clips: {found}. {remedy}")
    return [
        f"The reports are of different clips: {found}. The {shared} in both are compared, but weights such as CIDEr's "
        "idf remain those of each whole report. For equal weights, evaluate both runs on the shared clips."
    ]


def _signature_notes(a: Report, b: Report) -> list[str]:
    first, second = a.signature["metrics"], b.signature["metrics"]
    if not first.keys() & second.keys():
        raise ValueError(f"The reports share no metric: the first has {list(first)} and the second {list(second)}.")
    found = signature_differences(Outline.of(a).signature, Outline.of(b).signature)
    return [f"The signatures differ, so the scores may not be comparable: {'; '.join(found)}."] if found else []
