"""From the files on the command line to reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capmetrics_lightning.cli.metric_choice import MetricChoice
from capmetrics_lightning.cli.options import take
from capmetrics_lightning.cli.terminal import errors_in_flags, progress_bar
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.json_layouts import is_saved_report
from capmetrics_lightning.data.formats.loading import read_references
from capmetrics_lightning.data.references import References, references_of
from capmetrics_lightning.support.escaping import printable
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import ComparisonWarning, InputWarning, SetupWarning, warn

if TYPE_CHECKING:
    from capmetrics_lightning.analysis.floor import BlindBaselines
    from capmetrics_lightning.scoring.inputs import Reading, Samples
    from capmetrics_lightning.scoring.report import Report
    from capmetrics_lightning.scoring.scorer import Scorer
    from capmetrics_lightning.text.cleaning import Cleaning


@dataclass(frozen=True)
class Runs:
    """What a command has read and scored.

    Attributes:
        reports: One for each file of predictions or saved report.
        videos: What the metrics were given, by clip id.
        unmatched: For each file of predictions, how many of its ``predictions`` and of the clips with ``references``
            were not scored.
        blind: With ``--floor``, the blind baselines of all the runs.
        notes: What could not be done by default.
    """

    reports: list[Report]
    references: AnyReferences | None
    videos: Any
    metrics: list[Scorer] = field(default_factory=list)
    unmatched: dict[PathLike, dict[str, int]] = field(default_factory=dict)
    blind: BlindBaselines | None = None
    notes: list[str] = field(default_factory=list)

    def unmatched_notes(self) -> list[str]:
        return [
            f"Left out for {Path(path).name}: {counts['predictions']} predictions, {counts['references']} clips with "
            "references."
            for path, counts in self.unmatched.items()
            if any(counts.values())
        ]


def load_references(path: PathLike, flags: Mapping[str, Any]) -> References:
    reading = _reading(flags)
    with reading.errors_of("reference"):
        return references_of([read_references(path, replace(reading.references, is_paired=False), reading.split)])


def load_runs(
    paths: Sequence[PathLike],
    reference_paths: Sequence[PathLike],
    flags: dict[str, Any],
    *,
    may_rescore: bool = False,
    explains: bool = False,
) -> Runs:
    """Score the files of predictions, and take saved reports as they are.

    With ``may_rescore``, a saved report is scored anew if references, videos or a flag for scoring are given. With
    ``explains``, the default metrics include one that gives findings, and a floor of None is one where it can be had.
    """
    from capmetrics_lightning.scoring.inputs import read_inputs
    from capmetrics_lightning.scoring.registry import metric_class, metric_names
    from capmetrics_lightning.scoring.report import Report, other_references_notes
    from capmetrics_lightning.text.cleaning import Cleaning

    choice, reading = take(MetricChoice, flags), _reading(flags)
    has_scoring_flags = choice != MetricChoice() or flags["clean"] is not None
    rescore = may_rescore and bool(has_scoring_flags or reference_paths or flags["videos"])
    reports = {path: Report.load(path) for path in paths if not rescore and is_saved_report(path)}
    new_paths = [path for path in paths if path not in reports]
    wants_floor = flags.get("floor", False)
    is_floor_optional = wants_floor is None and not reports
    if not new_paths and has_scoring_flags and not wants_floor:
        raise ValueError(
            "Saved reports are used as they are, so --metrics, --tokenizer, --set and the like would have no effect, "
            "nor would --no-clean. To score one anew, run `capmetrics score REPORT REFERENCES --save NEW`."
        )
    saved = [
        part.metric for one in reports.values() for part in one.statistics.values() if part.metric in metric_names()
    ]
    classes = (
        {name: metric_class(name, stateless=True) for name in choice.names(saved)} if choice.metrics or saved else {}
    )
    given = list(reference_paths) if len(reference_paths) > 1 else next(iter(reference_paths), None)
    inputs = read_inputs(new_paths, given, list(classes.values()), reading)
    references = inputs.references
    for path, report in reports.items():
        for note in other_references_notes(report, references):
            warn(ComparisonWarning, f"{path}: {note}")
    videos = references.locate_videos(flags["videos"]) if isinstance(references, References) else flags["videos"]
    if not (new_paths or wants_floor):
        return Runs([reports[path] for path in paths], references, videos)

    for name, kind in (classes or {"bleu": metric_class("bleu", stateless=True)}).items():
        # Say it before a model is loaded, unless options may change what the metric needs.
        if not any(assignment.startswith(f"{name}.") for assignment in choice.assignments):
            _check_needs(name, kind, references, videos)
    matched, unmatched = inputs.samples(reading, new_paths), {}
    # Scoring may take a quarter of an hour, which should not end in this error.
    if explains and not inputs.are_timed and len(clips := {frozenset(run.ids or ()) for run in matched}) > 1:
        lacking = sorted(frozenset.union(*clips) - frozenset.intersection(*clips))
        raise ValueError(
            f"The runs are of different clips: some lack {some(lacking)}. Pass --intersect to leave those out."
        )
    every_run = matched
    if wants_floor:
        # Saved reports get a floor too, and with --intersect all runs get theirs on the clips that they share.
        new_runs = [dict(zip(samples.ids or (), samples.predictions, strict=True)) for samples in matched]
        saved_runs = [report.predictions for report in reports.values()]
        every_run = inputs.samples_of([*new_runs, *saved_runs], reading, [*new_paths, *reports])
    cleaning = Cleaning(flags["clean"] is not False)
    names, notes = list(classes) or list(inputs.default_metrics(every_run[0])), list[str]()
    # METEOR is among the default metrics where the references are English.
    if explains and not classes and "meteor" in names:
        name = _explaining_metric(every_run, cleaning)
        if (problem := _why_it_cannot_run(name)) is None:
            names.append(name)
        else:
            notes.append(f"The errors of the captions are not listed, since {name} cannot run. {problem}")
    metrics = [one.with_defaults(cleaning) for one in choice.build(names, stateless=True)]
    for metric in metrics:
        _check_needs(metric.registry_name, metric, references, videos)
    if flags["videos"] and rescore and not any(metric.needs_videos for metric in metrics):
        warn(SetupWarning, "None of the metrics looks at --videos. Add one, as in --metrics clip_score.")
    for path, run, samples in zip(new_paths, inputs.runs, matched, strict=True):
        reports[path], scored = _score(path, samples, metrics, videos), len(samples.predictions)
        unmatched[path] = {
            "predictions": max((len(run) if inputs.are_timed else _count(run)) - scored, 0),
            "references": len(references or samples.predictions)
            - (len(reports[path].captions) if inputs.are_timed else scored),
        }
    # A judge's replies are paid for, and shuffling takes two clips.
    if is_floor_optional and all(len(run.predictions) > 1 for run in every_run):
        wants_floor = not any(metric.asks_judge for metric in metrics)
    blind = _blind_baselines(metrics, every_run, videos, reports) if wants_floor else None
    return Runs([reports[path] for path in paths], references, videos, metrics, unmatched, blind, notes)


def _explaining_metric(runs: list[Samples], cleaning: Cleaning) -> str:
    from capmetrics_lightning.scoring.default_set import explaining_metric

    clips = runs[0].target if runs[0].ids is None else map(runs[0].target.__getitem__, runs[0].ids)
    references = [text for clip in clips for text in clip]
    return explaining_metric(references, *(cleaning(cleaning.within_limit(run.predictions)[0]) for run in runs))


def _why_it_cannot_run(name: str) -> str | None:
    from capmetrics_lightning.scoring.registry import metric_class

    kind = metric_class(name)
    status, problem = kind.readiness()
    if status != "needs a download":
        return None if status == "ready" else problem
    try:
        kind()
    except OSError as error:
        return " ".join(str(error).split())
    return None


def run_names(paths: Sequence[PathLike]) -> list[str]:
    """Name each run after its file, or after its whole path where the files' names are alike."""
    stems = [re.sub(r"(?<=.)\.(?:predictions|report)$", "", Path(path).stem) for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _reading(flags: Mapping[str, Any]) -> Reading:
    from capmetrics_lightning.scoring.inputs import Reading

    def wanted(role: str) -> Wanted:
        fields = flags.get(f"{role}_id_field"), flags.get(f"{role}_field")
        return Wanted(f"{role}s", *fields, flags["encoding"], True)  # type: ignore[arg-type]

    split = [name.strip() for name in flags["split"].split(",")] if flags["split"] else None
    keep_first, intersect = flags.get("keep_first", False), flags.get("intersect", False)
    return Reading(wanted("prediction"), wanted("reference"), split, keep_first, intersect, _field_flags)


def _score(path: PathLike, samples: Samples, metrics: list[Scorer], videos: Any) -> Report:
    from capmetrics_lightning.scoring.evaluation import score_each
    from capmetrics_lightning.scoring.report import merge_reports

    with progress_bar() as progress:

        def announced() -> Iterator[Scorer]:
            task = progress.add_task("", total=len(metrics))
            for metric in metrics:
                progress.update(task, description=printable(f"{Path(path).name}: {metric.name}"))
                yield metric
                progress.advance(task)

        parts = score_each(announced(), samples, videos)
    report = merge_reports(parts)
    if not report.corpus:
        reasons = " ".join(dict.fromkeys(report.withheld.values()))
        raise ValueError(f"{path} has no scores, since every metric is withheld. {reasons}")
    for count in sorted({part.counts["empty"] for part in parts} - {0}):
        names = [metric.name for metric, part in zip(metrics, parts, strict=True) if part.counts["empty"] == count]
        whose = "" if len(names) == len(metrics) else f" by {', '.join(names)}, which can use none of their words"
        warn(
            InputWarning,
            f"{path}: {count} predictions are empty and are scored as such{whose}.",
        )
    return report


def _blind_baselines(
    metrics: list[Scorer], runs: list[Samples], videos: Any, reports: Mapping[PathLike, Report]
) -> BlindBaselines:
    from capmetrics_lightning.analysis.floor import BlindBaselines, find_baselines
    from capmetrics_lightning.analysis.outline import signature_differences

    with progress_bar() as progress:
        progress.add_task("floor", total=None)
        found = find_baselines(metrics, runs, videos)
    settings = _settings_of(found[0]["shuffled"], metrics)
    for path, report in reports.items():
        if differences := signature_differences(_settings_of(report, metrics), settings):
            raise ValueError(
                f"{path} was scored otherwise than its floor would be: {'; '.join(differences)}. Give the options that "
                "it was scored with."
            )
    numbered = enumerate(found, 1)
    return BlindBaselines(
        {kind + f" {number}" * (number > 1): one[kind] for number, one in numbered for kind in one}, metrics
    )


def _settings_of(report: Report, metrics: list[Scorer]) -> dict[str, Any]:
    """Return the part of a report's signature that tells how these metrics were set."""
    own = {metric.name: report.signature["metrics"].get(metric.name, metric.settings) for metric in metrics}
    return {"clean": report.signature.get("clean"), "metrics": own}


def _check_needs(name: str, metric: Any, references: Any, videos: Any) -> None:
    if metric.needs_references and not metric.can_lack_references and references is None:
        raise ValueError(
            f"{name} needs references. Give their file after the predictions (for a table, with --references), or "
            "name their field in the same file with --reference-field."
        )
    if metric.needs_videos and videos is None:
        raise ValueError(f"{name} needs videos. Give their folder with --videos.")


def _count(predictions: dict[str, Any]) -> int:
    return sum(1 if isinstance(prediction, str) else len(prediction) for prediction in predictions.values())


def _field_flags(role: str) -> AbstractContextManager[None]:
    return errors_in_flags({"id_field=": f"--{role}-id-field", "caption_field=": f"--{role}-field"})
