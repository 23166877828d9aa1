"""What a system gets wrong, summed up from a report's findings."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from capmetrics_lightning.analysis.comparison import Difference, clip_notes, mean_differences
from capmetrics_lightning.analysis.outline import Outline, signature_differences
from capmetrics_lightning.analysis.reduction import require_report
from capmetrics_lightning.analysis.resampling import Resampling, few_clips_notes
from capmetrics_lightning.analysis.results.significance import holm
from capmetrics_lightning.analysis.table import Table
from capmetrics_lightning.analysis.terms import warn_of
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.scoring.findings import ERROR_VERDICTS, KINDS
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.escaping import printable
from capmetrics_lightning.support.warning_types import ComparisonWarning

# Metrics would count one error twice, so a profile rests on one of them: the first of these, or else any.
_PREFERRED = ("detail", "visual_fidelity", "fidelity", "checklist", "audiovisual", "chair")
_EXAMPLES, _WORDS_SHOWN = 3, 8

# A verdict and a kind.
Error = tuple[str, str]


class Rates(dict[str, float]):
    """Errors for each caption, by kind. A kind that the metric does not look for is left out, and reads as NaN."""

    def __missing__(self, kind: str) -> float:
        if kind == "color":
            return self["colour"]
        if kind not in KINDS:
            raise KeyError(f"{kind!r} is no kind of error. The kinds are {', '.join(KINDS)}.")
        return math.nan


class Word(NamedTuple):
    """A word, the number of ``clips`` in which it is invented or missed, and the ids of some."""

    word: str
    clips: int
    examples: list[str]


class ErrorProfile(Table[str, dict[str, float]]):
    """By kind and verdict, the errors for each caption. ``error_profile`` makes it.

    Attributes:
        metric: The name of the metric whose findings are summed.
        clips: The ids of the clips that it scored.
        wrong: What the references contradict, by kind; also named ``contradicted``.
        unsupported: What they do not bear out.
        missed: What they say and the caption does not.
        invented_words: The words that the references lack, the commonest first.
        missed_words: Those that the captions lack.
        examples: By verdict and kind, the ids of the clips with most such errors.
        differences: With a baseline, a ``Difference`` by verdict and kind, whose ``b`` is this system's. Its p-value is
            corrected for their number, by Holm's method.
        significant: Those of them that are more than chance, the largest first.
    """

    def __init__(self, report: Report, metric: str) -> None:
        scored = report.statistics[metric].rows
        self.metric, self.clips = metric, sorted(scored)
        sought = report.finding_kinds[metric]
        self._counts = {(verdict, kind): Counter[str]() for verdict in sought for kind in sought[verdict]}
        words: dict[bool, dict[str, Counter[str]]] = {False: {}, True: {}}
        for one in report.findings:
            if one.metric == metric and one.id in scored and (one.verdict, one.kind) in self._counts:
                self._counts[one.verdict, one.kind][one.id] += 1
                for word in one.words:
                    words[one.verdict == "missed"].setdefault(word, Counter())[one.id] += 1
        self.by_verdict = {verdict: Rates() for verdict in ERROR_VERDICTS}
        for verdict, rates in self.by_verdict.items():
            rates.update({kind: self._counts[verdict, kind].total() / len(scored) for kind in sought.get(verdict, ())})
        self.wrong, self.unsupported, self.missed = self.by_verdict.values()
        self.contradicted = self.wrong
        self.invented_words, self.missed_words = map(_commonest, words.values())
        self.examples = {error: _examples(clips) for error, clips in self._counts.items() if clips}
        self.differences: dict[Error, Difference] = {}
        self.significant: dict[Error, Difference] = {}
        kinds = [kind for kind in KINDS if any(kind in rates for rates in self.by_verdict.values())]
        rows = {kind: {verdict: rates[kind] for verdict, rates in self.by_verdict.items()} for kind in kinds}
        super().__init__(rows, {}, cells=dict)

    def commonest(self, *verdicts: str) -> list[tuple[Error, float]]:
        """Return the errors with these verdicts that occur, each with its rate, the highest first."""
        rates = [((verdict, kind), rate) for verdict in verdicts for kind, rate in self.by_verdict[verdict].items()]
        return sorted((pair for pair in rates if pair[1]), key=lambda pair: -pair[1])

    def hold_against(self, baseline: "ErrorProfile", resampling: Resampling) -> None:
        """Test each kind of error that either system makes, on the clips that both have."""
        ids = sorted(set(self.clips).intersection(baseline.clips))
        shared = [error for error in self._counts if error in baseline._counts]
        errors = [error for error in shared if self._counts[error] or baseline._counts[error]]
        if not (ids and errors):
            return
        # The least p-value must stay below the level once it is corrected.
        enough = replace(resampling, resamples=max(resampling.resamples, 200 * len(errors)))
        found = mean_differences(baseline._rows_of(ids, errors), self._rows_of(ids, errors), enough)
        corrected = holm([one.p_value for one in found])
        self.differences = {key: replace(one, p_value=p) for key, one, p in zip(errors, found, corrected, strict=True)}
        largest = sorted(self.differences.items(), key=lambda pair: -abs(pair[1].difference))
        self.significant = {error: one for error, one in largest if one.p_value <= 1 - resampling.confidence}

    def _rows_of(self, ids: Sequence[str], errors: Sequence[Error]) -> Floats:
        return np.array([[self._counts[error][clip] for error in errors] for clip in ids], np.float64)

    def _footnotes(self) -> list[str]:
        lines = [f"Errors for each of {len(self.clips)} captions, as {self.metric} finds them."]
        for title, words in (("invented", self.invented_words), ("missed", self.missed_words)):
            listed = ", ".join(f"{printable(word)} ({clips})" for word, clips, _ in words[:_WORDS_SHOWN])
            lines += [f"Most often {title}, with the number of clips: {listed}."] * bool(words)
        changes = [
            f"{verdict} {kind} {one.difference:+.2f} (p = {one.p_value:.2g})"
            for (verdict, kind), one in self.significant.items()
        ]
        lines += [f"Beyond chance, against the baseline: {'; '.join(changes) or 'nothing'}."] * bool(self.differences)
        return [*lines, *self.notes]


def error_profile(
    report: Report,
    baseline: Report | None = None,
    *,
    metric: str | None = None,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
    intersect: bool = False,
) -> ErrorProfile:
    """Return what a system gets wrong: how much of each kind, in which words, and in which clips.

    Args:
        report: A run that was scored with a metric that gives findings, such as ``detail`` or ``fidelity``.
        baseline: Another run. The profile then also says which differences from it are more than chance.
        metric: The name of the metric whose findings are summed, if the report has several. By default it is the one
            that tells most kinds apart.
        confidence: As for ``compare``, like ``resamples``, ``seed`` and ``intersect``.

    Example:
        >>> from capmetrics_lightning import CHAIR, evaluate
        >>> captions, references = ["a cat on a bench", "a cat"], [["a dog on a bench"], ["a cat"]]
        >>> profile = error_profile(evaluate(captions, references, [CHAIR(["bench", "cat", "dog"])]))
        >>> profile.unsupported["object"], profile.missed_words
        (0.5, [Word(word='dog', clips=1, examples=['0'])])
    """
    runs = [require_report(run) for run in (report, baseline) if run is not None]
    names = metrics_with_findings(runs)
    if not names or metric not in (None, *names):
        raise ValueError(why_no_findings(runs, metric))
    profile = ErrorProfile(report, metric or names[0])
    if baseline is not None:
        mismatches = [*clip_notes(baseline, report, intersect), *_settings_notes(baseline, report, profile.metric)]
        other = ErrorProfile(baseline, profile.metric)
        profile.hold_against(other, Resampling(confidence, resamples, seed))
        few = few_clips_notes({profile.metric: len(set(profile.clips).intersection(other.clips))})
        profile.notes += warn_of({**dict.fromkeys(mismatches, ComparisonWarning), **few})
    return profile


def metrics_with_findings(runs: Sequence[Report]) -> list[str]:
    """Return the names of those that all the runs have, the one that tells most first."""

    def rank(name: str) -> int:
        kind = runs[0].statistics[name].metric
        return _PREFERRED.index(kind) if kind in _PREFERRED else len(_PREFERRED)

    shared = (name for name in runs[0].finding_kinds if all(name in run.finding_kinds for run in runs))
    return sorted((name for name in shared if all(name in run.statistics for run in runs)), key=rank)


def why_no_findings(runs: Sequence[Report], metric: str | None = None) -> str:
    """Return why the runs have no profile, or none by this metric."""
    if names := metrics_with_findings(runs):
        return f"metric={metric!r} is none of those that have findings here: {', '.join(names)}."
    for run in runs:
        for name, reason in run.withheld.items():
            if run.signature["metrics"].get(name, {}).get("metric") in _PREFERRED:
                return f"There are no findings, since {name} is withheld. {reason}"
        for name, part in run.statistics.items():
            if part.metric in _PREFERRED and name not in run.finding_kinds:
                return f"A report has {name} from a release that kept no findings. Score its captions again."
    return (
        f"{'The reports share no' if runs[1:] else 'The report has no'} metric that gives findings. For English, "
        "detail gives them for paragraphs and fidelity for sentences. So do chair, checklist and audiovisual."
    )


def _settings_notes(baseline: Report, report: Report, metric: str) -> list[str]:
    def own(run: Report) -> dict[str, Any]:
        return {**Outline.of(run).signature, "metrics": {metric: run.signature["metrics"][metric]}}

    found = signature_differences(own(baseline), own(report))
    return [f"The signatures differ, so the errors may not be comparable: {'; '.join(found)}."] * bool(found)


def _commonest(words: Mapping[str, Counter[str]]) -> list[Word]:
    found = (Word(word, len(clips), _examples(clips)) for word, clips in words.items())
    return sorted(found, key=lambda one: (-one.clips, one.word))


def _examples(clips: Counter[str]) -> list[str]:
    return [clip for clip, _ in clips.most_common(_EXAMPLES)]
