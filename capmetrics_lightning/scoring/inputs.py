"""The one way from files or objects to samples, and the one rule that chooses between captions and timed events."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from capmetrics_lightning.data.batch import as_list, check_batch
from capmetrics_lightning.data.events import EventReferences
from capmetrics_lightning.data.events.batch import refuse_event_clips
from capmetrics_lightning.data.events.matching import advice_without_times, captions_of_events, has_events
from capmetrics_lightning.data.events.video_references import (
    AnyReferences,
    are_paths,
    as_any_references,
    holds_events,
    only,
    video_references_of,
)
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import (
    ALL_SPLITS,
    Loaded,
    SplitChoice,
    is_source,
    naming_file,
    read_entries,
    read_references,
)
from capmetrics_lightning.data.pairing import (
    checked_against,
    references_within,
    refuse_mixed_encodings,
    the_same_references,
    with_ids_of,
)
from capmetrics_lightning.data.predictions import predictions_of
from capmetrics_lightning.data.references import References, references_of
from capmetrics_lightning.data.timed_text.finding import find_events
from capmetrics_lightning.scoring.default_set import default_metric_names, reference_traits
from capmetrics_lightning.scoring.matching import is_timed_text, match_predictions, match_videos
from capmetrics_lightning.scoring.registry import metric_class
from capmetrics_lightning.scoring.scorer import Scorer
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING
from capmetrics_lightning.text.events import as_event_references

DEFAULT_EVENT_METRICS = ("dense", "soda_c")

# The command knows its metrics' classes before it makes them.
Chosen = Sequence[Scorer | type[Scorer]]


class Reading(NamedTuple):
    """How files are read and paired. ``errors_of`` surrounds the reading of a "prediction" or a "reference"."""

    predictions: Wanted = Wanted("predictions")
    references: Wanted = Wanted("references")
    split: SplitChoice = None
    keep_first: bool = False
    intersect: bool = False
    errors_of: Callable[[str], AbstractContextManager[Any]] = nullcontext


class ReferenceFiles(NamedTuple):
    """References that are read, and may yet become clips or whole videos."""

    files: list[Loaded]
    are_listed: bool


class Samples(NamedTuple):
    """The arguments of a metric's ``evaluate``."""

    predictions: Any
    target: Any
    ids: list[str] | None


class Inputs(NamedTuple):
    """The predictions of one or more runs, and their references in the form that the metrics take."""

    runs: list[Any]
    references: Any
    are_timed: bool

    def samples(self, reading: Reading, names: Sequence[Any] = ()) -> list[Samples]:
        """Pair each run with the references. Errors begin with the run's name, if ``names`` are given."""
        if not all(isinstance(run, Mapping) for run in self.runs):
            return [Samples(run, self.references, None) for run in self.runs]
        matched = []
        for position, run in enumerate(self.runs):
            with naming_file(names[position]) if names else nullcontext():
                matched.append(self._matched(run, reading))
        return self.samples_of(matched, reading, names)

    def samples_of(self, matched: list[dict[str, Any]], reading: Reading, names: Sequence[Any]) -> list[Samples]:
        """Return the samples of runs whose ids are those of the references, on shared clips if ``intersect`` asks."""
        if reading.intersect and len(matched) > 1:
            # Scored apart, the runs would differ in CIDEr's weights as well as in their captions.
            if not (shared := set.intersection(*map(set, matched))):
                raise ValueError(f"The files of predictions {some(list(map(str, names)))} have no scored id in common.")
            matched = [{name: run[name] for name in run if name in shared} for run in matched]
        # Metrics over events score every video of their references.
        is_subset = self.are_timed and reading.intersect
        target = only(self.references, list(matched[0])) if is_subset else self.references
        return [Samples(list(run.values()), target, list(run)) for run in matched]

    def default_metrics(self, samples: Samples) -> Sequence[str]:
        if self.are_timed:
            return DEFAULT_EVENT_METRICS
        captions, _ = DEFAULT_CLEANING.within_limit(as_list(samples.predictions, "preds", "caption"))
        batch = check_batch(captions, samples.target, samples.ids, metric="BLEU", needs_references=True)
        return default_metric_names(reference_traits(DEFAULT_CLEANING.references(batch.references)))

    def _matched(self, run: Mapping[Any, Any], reading: Reading) -> dict[str, Any]:
        if self.are_timed and isinstance(self.references, Mapping):
            return match_videos(run, self.references, reading.intersect)  # type: ignore[arg-type]
        if not self.are_timed and isinstance(self.references, References | None):
            return match_predictions(run, self.references, reading.intersect, keep_first=reading.keep_first)
        needed = (
            "Events by video need references by video: an EventReferences"
            if self.are_timed
            else "Predictions by id need references by id: a mapping from id to a list of captions"
        )
        raise TypeError(f"{needed}, or files that exist, not {self.references!r:.120}.")


def read_inputs(predictions: Sequence[Any], references: Any, chosen: Chosen, reading: Reading) -> Inputs:
    """Read whatever is a file or a table. Without ``references``, those within the predictions' files are taken."""
    with reading.errors_of("prediction"):
        runs = [read_entries(run, reading.predictions, ALL_SPLITS) if is_source(run) else run for run in predictions]
    with reading.errors_of("reference"):
        references = read_reference_files(references, reading)
        is_asked_for = reading.split or reading.references.id_field or reading.references.caption_field
        if references is None and (is_asked_for or not chosen or any(one.needs_references for one in chosen)):
            references = _within([run for run in runs if isinstance(run, Loaded)], reading)
    files = references.files if isinstance(references, ReferenceFiles) else []
    refuse_mixed_encodings([*files, *(run for run in runs if isinstance(run, Loaded))], reading.references.encoding)
    with reading.errors_of("prediction"):
        runs = [
            predictions_of(checked_against(run, files), reading.keep_first) if isinstance(run, Loaded) else run
            for run in runs
        ]
    are_timed = take_events(chosen) if chosen else default_to_events(references, runs, intersect=reading.intersect)
    return Inputs(runs, references_for(references, chosen, are_timed=are_timed), are_timed)


def read_reference_files(references: Any, reading: Reading) -> Any:
    """Return a file, a table or a list of files as ``ReferenceFiles``, and anything else as it is."""
    if not (is_source(references) or are_paths(references)):
        return references
    sources = references if are_paths(references) else [references]
    files = [read_references(source, reading.references, reading.split) for source in sources]
    return ReferenceFiles(files, are_listed=sources is references)


def take_events(metrics: Chosen) -> bool:
    """Return whether the metrics score timed events. A report has one kind of sample, so all or none must."""
    timed = [metric.registry_name for metric in metrics if metric.takes_events]
    plain = [metric.registry_name for metric in metrics if not metric.takes_events]
    if timed and plain:
        raise ValueError(
            f"{timed[0]} scores the timed events of whole videos and {plain[0]} scores one caption a clip, so they "
            "cannot share a report. Score them one after the other."
        )
    return bool(timed)


def default_to_events(references: Any, runs: Sequence[Any] = (), *, intersect: bool = False) -> bool:
    """Tell whether the default metrics are those over events. A callback must decide before it has seen any run."""
    if not isinstance(references, ReferenceFiles):
        return holds_events(references)
    files = references.files
    by_id = [by_clip_id(run, "predictions") for run in runs if isinstance(run, Mapping)]
    has_times = any(entry.span for file in files for entry in file.entries)
    if by_id and not any(map(has_events, by_id)):
        return has_times and any(is_timed_text(run, references_of(files[:1])) for run in by_id)
    if references.are_listed and (has_times or len(files) > 1) and not all(file.is_by_row for file in files):
        return True
    if not (by_id and has_times):
        return False
    return files[0].is_for_dense_captioning or (not intersect and _have_own_times(by_id, references_of(files)))


def references_for(references: Any, chosen: Chosen, *, are_timed: bool) -> Any:
    """Return references by id as those of whole videos or of clips, if the chosen metrics can use them."""
    if isinstance(references, ReferenceFiles):
        references = (video_references_of if are_timed else references_of)(references.files)
    elif isinstance(references, Mapping):
        references = as_any_references(references)
    else:
        return references
    metrics: Sequence[Any] = chosen or [metric_class(name) for name in DEFAULT_EVENT_METRICS if are_timed]
    if are_timed and isinstance(references, References) and not all(metric.takes_paragraphs for metric in metrics):
        is_timed = any(find_events(clip[0]).stretches for clip in references.values())
        references = as_event_references(references) if is_timed else references
    for metric in metrics:
        _refuse_other_kind(references, metric)
    return references


def _within(predicted: list[Loaded], reading: Reading) -> ReferenceFiles | None:
    within = (
        references_within(one, reading.references, reading.split, reading.predictions.id_field) for one in predicted
    )
    files = the_same_references([file for found in within for file in found])
    return ReferenceFiles(files, are_listed=False) if files else None


def _have_own_times(runs: list[dict[str, Any]], references: References) -> bool:
    """Tell whether some predicted event is none of the references' clips, so that only the event metrics can serve."""
    by_clip = (captions_of_events(with_ids_of(references, run), references) for run in runs if has_events(run))
    return not all(clips and clips.keys() <= references.keys() for clips in by_clip)


def _refuse_other_kind(references: AnyReferences, metric: Any) -> None:
    name = getattr(metric, "name", metric.registry_name)
    if metric.takes_events:
        refuse_event_clips(references, name)
        if isinstance(references, References) and not metric.takes_paragraphs:
            raise TypeError(
                f"{name} needs references with times, and these have none. {advice_without_times(references)}"
            )
    elif isinstance(references, EventReferences):
        raise TypeError(
            f"{name} scores one caption a clip, but the references are the timed events of whole videos. Use dense, "
            "soda_c, segment_f1 or paragraph, or read one file with References.load, which makes a clip of each event."
        )
