"""Scoring a set of predictions in one call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from capmetrics_lightning.data.batch import as_list, check_batch
from capmetrics_lightning.data.events.matching import captions_of_events, has_events
from capmetrics_lightning.data.events.video_references import (
    are_paths,
    as_video_references,
    holds_events,
    only,
    video_references_of,
)
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import ALL_SPLITS, Source, is_source, read_entries, read_references
from capmetrics_lightning.data.pairing import are_rows, checked_against, counts_rows, references_within, with_ids_of
from capmetrics_lightning.data.predictions import predictions_of
from capmetrics_lightning.data.references import References, as_references, references_of
from capmetrics_lightning.metrics.base import AnyTarget, CaptionMetric, Predictions
from capmetrics_lightning.scoring.default_set import default_metric_names, reference_traits
from capmetrics_lightning.scoring.event_choice import (
    DEFAULT_EVENT_METRICS,
    have_own_times,
    match_videos,
    refuse_other_references,
    take_events,
)
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.scoring.report import Report, merge_reports
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.support.warning_types import CoverageWarning, InputWarning, warn, warning_once
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING, Clean, Cleaning
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


def evaluate(
    predictions: Mapping[Any, Any] | Predictions | Source,
    references: AnyTarget | Source | Sequence[Source] | None = None,
    metrics: Sequence[MetricLike] | MetricLike | None = None,
    *,
    videos: Any = None,
    intersect: bool = False,
    clean: Clean = True,
    tokenizer: TokenizerChoice | None = None,
    encoding: str | None = None,
) -> Report:
    """Score predictions with several metrics.

    It touches no metric's state and waits for no other rank, so one rank of a distributed job can call it alone.

    Args:
        predictions: A caption for each id; a list that holds one caption counts as that caption. Or a plain list of
            captions, with a list of references for each. Or a file, a DataFrame or a ``Dataset``. For dense
            captioning, a list of ``Event`` takes the place of a caption.
        references: The references of each id; a file, a DataFrame or a ``Dataset``; several files of one caption a
            line; or nothing, if the predictions' file holds them too. If they are timed events, the predictions may
            be lists of ``Event`` by video, with the same times. For the metrics over events, an ``EventReferences``,
            or one or more files with an annotation each.
        metrics: Names, metrics and functions; by default the usual ones of a captioning paper, without ``meteor`` for
            other languages than English and with ``cider_r`` for paragraphs. The default is ``dense`` and ``soda_c``
            if the references are events or several files with ids, or if the predicted events have other times than
            those of the one file.
        videos: For metrics that look at the video.
        intersect: Score just the ids that have both a prediction and references. Without it, a prediction that has
            no references is an error, and references that have no prediction get a warning. Metrics over events
            warn of both, and treat the videos as their protocols say.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function of a
            string. False scores captions and references as they are. A metric's own ``clean=`` comes first.
        tokenizer: For the metrics that were not given one; by default it follows each clip's references.
        encoding: That of the text files that are not UTF-8, such as ``"cp949"``.

    Example:
        >>> references = {"a": ["a dog runs on the grass"], "b": ["two cats sleep on a sofa"]}
        >>> report = evaluate({"a": "A dog runs on the grass.", "b": "A bird sings."}, references, ["cider_d"])
        >>> round(report.corpus["cider_d"], 3), round(report.samples["cider_d"]["a"], 3)
        (5.0, 10.0)
    """
    cleaning, wanted = Cleaning(clean), Wanted("references", encoding=encoding, is_paired=is_source(predictions))
    predicted = read_entries(predictions, replace(wanted, role="predictions"), ALL_SPLITS) if wanted.is_paired else None
    sources: Any = [references] if is_source(references) else references if are_paths(references) else []
    files = [read_references(source, wanted, None) for source in sources]
    has_times = any(entry.span for file in files for entry in file.entries)
    are_annotations = (
        are_paths(references) and (has_times or len(files) > 1) and not all(file.is_by_row for file in files)
    )
    chosen = make_metrics(
        DEFAULT_EVENT_METRICS if metrics is None and (are_annotations or holds_events(references)) else metrics
    )
    if predicted is not None:
        if references is None and any(metric.needs_references for metric in chosen):
            files = references_within(predicted, wanted, None)
        predictions = predictions_of(checked_against(predicted, files), keep_first=False)
    if files and not take_events(chosen):
        if are_annotations:
            refuse_other_references(video_references_of(files), chosen)
        references = references_of(files)
        if metrics is None and isinstance(predictions, Mapping):
            predictions = with_ids_of(references, by_clip_id(predictions, "predictions"))
            is_dense = files[0].is_for_dense_captioning and has_events(predictions)
            if is_dense or (not intersect and have_own_times(predictions, references)):
                chosen = make_metrics(DEFAULT_EVENT_METRICS)
    if take_events(chosen):
        samples = _event_samples(predictions, video_references_of(files) if files else references, chosen, intersect)
    else:
        samples = _caption_samples(predictions, references, chosen, intersect, videos)
        chosen = make_metrics(usual_metrics(samples)) if metrics is None else chosen
    return merge_reports(score_each(chosen, samples, cleaning, tokenizer))


class Samples(NamedTuple):
    """The arguments of a metric's ``evaluate``."""

    predictions: Any
    target: Any
    ids: list[str] | None
    videos: Any = None


def usual_metrics(samples: Samples) -> list[str]:
    """Return the names of the default metrics for these samples' references."""
    captions, _ = DEFAULT_CLEANING.within_limit(as_list(samples.predictions, "preds", "caption"))
    batch = check_batch(captions, samples.target, samples.ids, metric="BLEU", needs_references=True)
    return default_metric_names(reference_traits(DEFAULT_CLEANING.references(batch.references)))


def score_each(
    metrics: Iterable[CaptionMetric], samples: Samples, cleaning: Cleaning, tokenizer: TokenizerChoice | None = None
) -> list[Report]:
    """Return each metric's report. What several of them have to say is said once."""
    predictions, target, ids, videos = samples
    with warning_once():
        reports = [
            metric.with_defaults(cleaning, tokenizer).evaluate(predictions, target, ids=ids, videos=videos)
            for metric in metrics
        ]
        text = " ".join(reports[0].captions.values())
        if "<unk>" in text and 2 * text.count("<unk>") > len(text.split()):
            warn(InputWarning, "Most words of the captions are <unk>. Check the vocabulary that decoded them.")
    return reports


def _caption_samples(
    predictions: Any, target: Any, metrics: list[CaptionMetric], intersect: bool, videos: Any
) -> Samples:
    ids = None
    if isinstance(predictions, Mapping):
        if not isinstance(target, Mapping | None):
            raise TypeError(
                "Predictions by id need references by id: a mapping from id to a list of captions, or files that "
                f"exist, not {target!r:.120}."
            )
        if holds_events(target):
            refuse_other_references(as_video_references(target), metrics)
        target = None if target is None else as_references(target)
        by_id = match_predictions(predictions, target, intersect)
        ids, predictions = list(by_id), list(by_id.values())
        if target is not None and any(metric.needs_videos for metric in metrics):
            videos = target.locate_videos(videos)
    return Samples(predictions, target, ids, videos)


def _event_samples(predictions: Any, references: Any, metrics: list[CaptionMetric], intersect: bool) -> Samples:
    ids = None
    if isinstance(references, Mapping):
        references = as_video_references(references)
        refuse_other_references(references, metrics)
    if isinstance(predictions, Mapping):
        if not isinstance(references, Mapping):
            raise TypeError(
                "Events by video need references by video: an EventReferences, or files that exist, not "
                f"{references!r:.120}."
            )
        by_id = match_videos(predictions, references, intersect)  # type: ignore[arg-type]
        ids, predictions = list(by_id), list(by_id.values())
        references = only(references, ids) if intersect else references  # type: ignore[arg-type]
    return Samples(predictions, references, ids)


def match_predictions(
    predictions: Mapping[Any, Any], references: References | None, intersect: bool, *, keep_first: bool = False
) -> dict[str, Any]:
    """Return the one caption of each id that is to be scored."""
    by_id = by_clip_id(predictions, "predictions")
    if references is not None:
        by_id = with_ids_of(references, by_id)
    if has_events(by_id):
        by_id = captions_of_events(by_id, references)
        if not by_id:
            raise ValueError("No video has a predicted event, so there is no caption to score. Use dense or soda_c.")
        repeated = [name for name, captions in by_id.items() if len(captions) > 1]
        if repeated and not keep_first:
            raise ValueError(
                f"{len(repeated)} clips have several predicted events with their times: {some(repeated)}. Keep one "
                "of each; on the command line, --keep-first does so."
            )
        by_id = {name: captions[0] for name, captions in by_id.items()}
    ids = list(by_id) if references is None else _shared_ids(by_id, references, intersect)
    return {name: _one_caption(name, by_id[name]) for name in ids}


def _shared_ids(predictions: Mapping[str, Any], references: References, intersect: bool) -> list[str]:
    shared = [name for name in predictions if name in references]
    if are_rows(predictions) and are_rows(references) and len(predictions) != len(references) and not intersect:
        raise ValueError(
            f"There are {len(predictions)} predictions and references for {len(references)} rows. Without ids they are "
            "paired in order, so each row needs both. If no row has been lost, so that they still line up, "
            "intersect=True scores those that have both."
        )
    if len(shared) < len(predictions) and not (intersect and shared):
        extra = [name for name in predictions if name not in references]
        remedy = _remedy(predictions, references, len(shared))
        raise ValueError(
            f"{len(extra)} of {len(predictions)} predictions have no references: {some(extra)}. "
            f"The references have ids such as {some(list(references), 3)}. {remedy}"
        )
    if shared and len(shared) < len(references) and not intersect:
        unpredicted = [name for name in references if name not in predictions]
        warn(
            CoverageWarning,
            f"{len(unpredicted)} of {len(references)} clips with references have no prediction and are left out: "
            f"{some(unpredicted)}. The scores are not those of the whole set. Pass intersect=True if you mean that.",
        )
    return shared


def _remedy(predictions: Mapping[str, Any], references: References, shared: int) -> str:
    naming = "name the id fields (id_field in Python; --prediction-id-field and --reference-id-field)."
    if are_rows(predictions) != are_rows(references):
        return f"One side has no ids, and the order of the other is not known to be the same. Add ids, or {naming}"
    if counts_rows(predictions) and shared < len(references):
        return f"The predictions' ids just count up, and may number rows and not clips. Check them, or {naming}"
    return "Pass intersect=True to score the rest." if shared else f"Check that the ids are spelled alike, or {naming}"


def _one_caption(name: str, prediction: Any) -> Any:
    if not isinstance(prediction, list | tuple):
        return prediction
    if len(prediction) != 1:
        raise ValueError(
            f"Clip {name!r} has {len(prediction)} predictions and must have one. Are predictions and references "
            "swapped? To score several captions of one clip, use metric.score()."
        )
    return prediction[0]
