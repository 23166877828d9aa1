"""What is scored, and how: the options that all hosts share."""

from collections.abc import Iterable, Sequence
from typing import Any

from capmetrics_lightning.data.events.video_references import (
    AnyReferences,
    are_paths,
)
from capmetrics_lightning.data.formats.loading import ALL_SPLITS
from capmetrics_lightning.data.references import References
from capmetrics_lightning.evaluation.step_output import CaptionReader
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.default_set import CANDIDATES, default_metric_names, reference_traits
from capmetrics_lightning.scoring.inputs import (
    DEFAULT_EVENT_METRICS,
    Reading,
    default_to_events,
    read_reference_files,
    references_for,
    take_events,
)
from capmetrics_lightning.scoring.names import DEFAULT_METRICS, as_key
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.scoring.report import default_headline
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING, Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class Plan:
    """The options are those of ``CaptionEvaluator``; ``reference_sets`` decide which metrics are the default.

    Attributes:
        metrics: All that any pass may score.
        follows_references: Whether they are the default ones, among which each pass chooses by its references.
        keys: Those that are known to be scored.
        given_metrics: What a pickle holds as ``metrics=``.
        possible_keys: Those too that references from the batches may add.
    """

    def __init__(
        self,
        reference_sets: Sequence[Any],
        metrics: Sequence[MetricLike] | None,
        videos: Any,
        decode: Any,
        clean: Clean,
        tokenizer: TokenizerChoice | None,
    ) -> None:
        reference_sets = [read_reference_files(one, Reading()) if are_paths(one) else one for one in reference_sets]
        are_timed = any(map(default_to_events, reference_sets))
        self.follows_references = metrics is None and not are_timed
        self.reader = CaptionReader(decode, clean)
        named = (DEFAULT_EVENT_METRICS if are_timed else CANDIDATES) if metrics is None else metrics
        self.metrics = [metric.with_defaults(DEFAULT_CLEANING, tokenizer) for metric in make_metrics(named)]
        self.given_metrics = None if metrics is None else self.metrics
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        self._asked_keys = [as_key(name) for name in listed if isinstance(name, str)]
        self.takes_events = take_events(self.metrics)
        self.videos = videos
        self.reference_sets = list(map(self._read_references, reference_sets))
        self._by_set = [self._metric_names_for(references) for references in self.reference_sets]
        expected = [metric for metric in self.metrics if any(metric.name in names for names in self._by_set)]
        self.keys = keys_of(expected)
        self.possible_keys = keys_of(self.metrics if any(one is None for one in reference_sets) else expected)

    def default_headline(self, keys: Sequence[str]) -> str:
        """Where that would be BLEU's first key, it is the one by which BLEU was asked for."""
        headline, asked = (
            default_headline(keys),
            [key for key in keys if key in self._asked_keys and key.startswith("bleu_")],
        )
        return asked[-1] if asked and headline == "bleu_1" else headline

    def metrics_for(self, references: AnyReferences | None) -> list[CaptionMetric]:
        """Return what a pass over one of the ``reference_sets`` starts with."""
        if not self.follows_references:
            return self.metrics
        names = next(names for one, names in zip(self.reference_sets, self._by_set, strict=True) if one is references)
        return [metric for metric in self.metrics if metric.name in names]

    def _metric_names_for(self, references: AnyReferences | None) -> Sequence[str]:
        if not self.follows_references:
            return [metric.name for metric in self.metrics]
        if not isinstance(references, References):
            return DEFAULT_METRICS
        return default_metric_names(reference_traits(list(DEFAULT_CLEANING.references_by_id(references).values())))

    def _read_references(self, choice: Any) -> AnyReferences | None:
        """Return one set of references, or that of a file, in the form that the metrics take."""
        # The dataloader decides which clips are scored, so the other splits of a file do no harm.
        given = read_reference_files(choice, Reading(split=None if self.takes_events else ALL_SPLITS))
        references = references_for(given, self.metrics, are_timed=self.takes_events)
        return references if isinstance(references, AnyReferences | None) else References(references)


def keys_of(metrics: Iterable[CaptionMetric]) -> list[str]:
    return [key for metric in metrics for key in metric.result_keys]
