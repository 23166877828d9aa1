"""From the files on the command line to reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capmetrics_lightning.cli.metric_choice import MetricChoice
from capmetrics_lightning.cli.options import take
from capmetrics_lightning.cli.terminal import progress_bar
from capmetrics_lightning.data.events.matching import has_events
from capmetrics_lightning.data.events.video_references import AnyReferences, only, video_references_of
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.json_layouts import is_saved_report
from capmetrics_lightning.data.formats.loading import ALL_SPLITS, Loaded, naming_file, read_entries, read_references
from capmetrics_lightning.data.pairing import checked_against, references_within, the_same_references, with_ids_of
from capmetrics_lightning.data.predictions import predictions_of
from capmetrics_lightning.data.references import References, references_of
from capmetrics_lightning.support.escaping import printable
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import ComparisonWarning, InputWarning, SetupWarning, warn

if TYPE_CHECKING:
    from capmetrics_lightning.metrics.base import CaptionMetric
    from capmetrics_lightning.scoring.report import Report


@dataclass(frozen=True)
class Runs:
    """What a command has read and scored.

    Attributes:
        reports: One for each file of predictions or saved report.
        videos: What the metrics were given, by clip id.
        unmatched: For each file of predictions, how many of its ``predictions`` and of the clips with ``references``
            were not scored.
    """

    reports: list["Report"]
    references: AnyReferences | None
    videos: Any
    metrics: list["CaptionMetric"] = field(default_factory=list)
    unmatched: dict[PathLike, dict[str, int]] = field(default_factory=dict)

    def unmatched_notes(self) -> list[str]:
        return [
            f"Left out for {Path(path).name}: {counts['predictions']} predictions, {counts['references']} clips with "
            "references."
            for path, counts in self.unmatched.items()
            if any(counts.values())
        ]


def load_references(path: PathLike, flags: Mapping[str, Any]) -> References:
    with _field_flags("reference"):
        return references_of([read_references(path, _wanted_references(flags, is_paired=False), _split(flags))])


def load_runs(
    paths: Sequence[PathLike], reference_paths: Sequence[PathLike], flags: dict[str, Any], *, rescore: bool
) -> Runs:
    """Score the files of predictions. Saved reports are taken as they are, unless ``rescore`` is set."""
    saved_paths = [] if rescore else [path for path in paths if is_saved_report(path)]
    predictions, files = _read_files([path for path in paths if path not in saved_paths], reference_paths, flags)

    from capmetrics_lightning.scoring.evaluation import Samples, match_predictions, usual_metrics
    from capmetrics_lightning.scoring.event_choice import (
        DEFAULT_EVENT_METRICS,
        have_own_times,
        match_videos,
        refuse_other_references,
        take_events,
    )
    from capmetrics_lightning.scoring.registry import metric_class, metric_names
    from capmetrics_lightning.scoring.report import Report, other_references_notes
    from capmetrics_lightning.text.cleaning import Cleaning

    reports = {path: Report.load(path) for path in saved_paths}
    choice = take(MetricChoice, flags)
    saved_metrics = [part.metric for report in reports.values() for part in report.statistics.values()]
    default: Sequence[str] = [name for name in saved_metrics if name in metric_names()]
    are_annotations = len(files) > 1 or any(file.is_for_dense_captioning for file in files)
    if are_annotations and not default and any(map(has_events, predictions.values())):
        default = DEFAULT_EVENT_METRICS
    are_timed = take_events([metric_class(name) for name in choice.names(default)])
    references = (video_references_of if are_timed else references_of)(files) if files else None
    if isinstance(references, References) and not (choice.metrics or default or flags["intersect"]):
        predictions = {path: with_ids_of(references, given) for path, given in predictions.items()}
        if any(have_own_times(given, references) for given in predictions.values()):
            default, are_timed, references = DEFAULT_EVENT_METRICS, True, video_references_of(files)
    for path, saved in reports.items():
        for note in other_references_notes(saved, references):
            warn(
                ComparisonWarning,
                f"{path}: {note}",
            )
    videos = references.locate_videos(flags["videos"]) if isinstance(references, References) else flags["videos"]
    if saved_paths and (choice != MetricChoice() or flags["clean"] is not None) and not predictions:
        raise ValueError(
            "Saved reports are used as they are, so --metrics, --tokenizer, --set and the like would have no effect, "
            "nor would --no-clean. To score one anew, run `capmetrics score REPORT REFERENCES --save NEW`."
        )
    if not predictions:
        return Runs([reports[path] for path in paths], references, videos)

    for name in choice.names(default):
        # Say it before a model is loaded, unless options may change what the metric needs.
        if not any(assignment.startswith(f"{name}.") for assignment in choice.assignments):
            _check_needs(name, metric_class(name), references, videos)
    matched, unmatched = {}, {}
    for path, given in predictions.items():
        with naming_file(path):
            if isinstance(references, References | None) and not are_timed:
                matched[path] = match_predictions(given, references, flags["intersect"], keep_first=flags["keep_first"])
            elif references is not None:
                matched[path] = match_videos(given, references, flags["intersect"])
    if flags["intersect"] and len(matched) > 1:
        # Scored apart, the runs would differ in CIDEr's weights as well as in their captions.
        shared = set.intersection(*map(set, matched.values()))
        if not shared:
            raise ValueError(f"The files of predictions {some(list(map(str, matched)))} have no scored id in common.")
        matched = {path: {name: one[name] for name in one if name in shared} for path, one in matched.items()}
    if not (choice.metrics or default):
        first = next(iter(matched.values()))
        default = usual_metrics(Samples(list(first.values()), references, list(first)))
    cleaning = Cleaning(flags["clean"] is not False)
    metrics = [metric.with_defaults(cleaning) for metric in choice.build(default)]
    refuse_other_references(references, metrics)
    for metric in metrics:
        _check_needs(metric.registry_name, metric, references, videos)
    if flags["videos"] and rescore and not any(metric.needs_videos for metric in metrics):
        warn(
            SetupWarning,
            "None of the metrics looks at --videos. Add one, as in --metrics clip_score.",
        )
    for path, captions in matched.items():
        target = only(references, list(captions)) if references and are_timed and flags["intersect"] else references
        reports[path] = _score(path, captions, target, metrics, videos)
        unmatched[path] = {
            "predictions": (len if are_timed else _count)(predictions[path]) - len(captions),
            "references": len(references or captions) - len(reports[path].captions if are_timed else captions),
        }
    return Runs([reports[path] for path in paths], references, videos, metrics, unmatched)


def run_names(paths: Sequence[PathLike]) -> list[str]:
    """Name each run after its file, or after its whole path where the files' names are alike."""
    stems = [Path(path).stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _split(flags: Mapping[str, Any]) -> list[str] | None:
    return [name.strip() for name in flags["split"].split(",")] if flags["split"] else None


def _wanted_references(flags: Mapping[str, Any], *, is_paired: bool) -> Wanted:
    return Wanted("references", flags["reference_id_field"], flags["reference_field"], flags["encoding"], is_paired)


def _read_files(
    paths: Sequence[PathLike], reference_paths: Sequence[PathLike], flags: dict[str, Any]
) -> tuple[dict[PathLike, dict[str, Any]], list[Loaded]]:
    """Return each file's predictions, and the references: those named, or else those within the files."""
    wanted = Wanted("predictions", flags["prediction_id_field"], flags["prediction_field"], flags["encoding"], True)
    with _field_flags("prediction"):
        predicted = [read_entries(path, wanted, ALL_SPLITS) for path in paths]
    wanted, split = _wanted_references(flags, is_paired=True), _split(flags)
    with _field_flags("reference"):
        files = [read_references(path, wanted, split) for path in reference_paths]
        if predicted and not files and _may_need_references(flags):
            within = (references_within(one, wanted, split, flags["prediction_id_field"]) for one in predicted)
            files = the_same_references([file for found in within for file in found])
    with _field_flags("prediction"):
        by_path = {one.source: predictions_of(checked_against(one, files), flags["keep_first"]) for one in predicted}
    return by_path, files


def _may_need_references(flags: dict[str, Any]) -> bool:
    from capmetrics_lightning.scoring.registry import metric_class

    is_asked_for = any(flags[name] for name in ("reference_field", "reference_id_field", "split"))
    return is_asked_for or any(metric_class(name).needs_references for name in take(MetricChoice, flags).names(()))


def _score(
    path: PathLike,
    captions: dict[str, Any],
    references: AnyReferences | None,
    metrics: list["CaptionMetric"],
    videos: Any,
) -> "Report":
    from capmetrics_lightning.scoring.evaluation import Samples, score_each
    from capmetrics_lightning.scoring.report import merge_reports
    from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING

    with progress_bar() as progress:

        def announced() -> Iterator["CaptionMetric"]:
            task = progress.add_task("", total=len(metrics))
            for metric in metrics:
                progress.update(task, description=printable(f"{Path(path).name}: {metric.name}"))
                yield metric
                progress.advance(task)

        samples = Samples(list(captions.values()), references, list(captions), videos)
        parts = score_each(announced(), samples, DEFAULT_CLEANING)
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


def _check_needs(name: str, metric: Any, references: Any, videos: Any) -> None:
    if metric.needs_references and references is None:
        raise ValueError(
            f"{name} needs references. Give their file after the predictions (for a table, with --references), or "
            "name their field in the same file with --reference-field."
        )
    if metric.needs_videos and videos is None:
        raise ValueError(f"{name} needs videos. Give their folder with --videos.")


def _count(predictions: dict[str, Any]) -> int:
    return sum(1 if isinstance(prediction, str) else len(prediction) for prediction in predictions.values())


@contextmanager
def _field_flags(role: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error).replace("id_field=", f"--{role}-id-field").replace("caption_field=", f"--{role}-field")
        raise ValueError(message) from None
