"""Scoring a set of predictions in one call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import Source, is_source
from capmetrics_lightning.data.references import References
from capmetrics_lightning.scoring.inputs import Reading, Samples, read_inputs
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.scoring.report import Report, merge_reports
from capmetrics_lightning.scoring.scorer import AnyTarget, Predictions, Scorer
from capmetrics_lightning.support.warning_types import InputWarning, warn, warning_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning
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
        encoding: That of all the text files, if they are not UTF-8, such as ``"cp949"``.

    Example:
        >>> references = {"a": ["a dog runs on the grass"], "b": ["two cats sleep on a sofa"]}
        >>> report = evaluate({"a": "A dog runs on the grass.", "b": "A bird sings."}, references, ["cider_d"])
        >>> round(report.corpus["cider_d"], 3), round(report.samples["cider_d"]["a"], 3)
        (5.0, 10.0)
    """
    with warning_once():
        return merge_reports(
            score_each(
                *prepare_evaluation(predictions, references, metrics, videos, intersect, clean, tokenizer, encoding)
            )
        )


def prepare_evaluation(
    predictions: Any,
    references: Any,
    metrics: Sequence[MetricLike] | MetricLike | None,
    videos: Any,
    intersect: bool,
    clean: Clean,
    tokenizer: TokenizerChoice | None,
    encoding: str | None,
) -> tuple[list[Scorer], Samples, Any]:
    """Turn the arguments of ``evaluate`` into its metrics, samples and videos."""
    cleaning, chosen = Cleaning(clean), [] if metrics is None else make_metrics(metrics, stateless=True)
    wanted = Wanted("references", encoding=encoding, is_paired=is_source(predictions))
    reading = Reading(replace(wanted, role="predictions"), wanted, intersect=intersect)
    inputs = read_inputs([predictions], references, chosen, reading)
    [samples] = inputs.samples(reading)
    chosen = chosen or make_metrics(inputs.default_metrics(samples), stateless=True)
    if samples.ids and isinstance(samples.target, References) and any(metric.needs_videos for metric in chosen):
        videos = samples.target.locate_videos(videos)
    return [metric.with_defaults(cleaning, tokenizer) for metric in chosen], samples, videos


def score_each(metrics: Iterable[Scorer], samples: Samples, videos: Any) -> list[Report]:
    """Return each metric's report. What several of them have to say is said once."""
    predictions, target, ids = samples
    with warning_once():
        reports = [metric.evaluate(predictions, target, ids=ids, videos=videos) for metric in metrics]
        text = " ".join(reports[0].captions.values())
        if "<unk>" in text and 2 * text.count("<unk>") > len(text.split()):
            warn(InputWarning, "Most words of the captions are <unk>. Check the vocabulary that decoded them.")
    return reports
