"""What is scored, and how: the options that all hosts share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.data.events.video_references import (
    AnyReferences,
    are_paths,
    as_any_references,
    as_video_references,
    holds_events,
)
from capmetrics_lightning.data.formats.loading import ALL_SPLITS
from capmetrics_lightning.data.references import References
from capmetrics_lightning.evaluation.step_output import CaptionReader
from capmetrics_lightning.metrics.dense.choice import DEFAULT_EVENT_METRICS, refuse_other_references, take_events
from capmetrics_lightning.metrics.registry import MetricLike, make_metrics
from capmetrics_lightning.text.cleaning import Clean


class Plan:
    """The options are those of ``CaptionEvaluator``; ``reference_sets`` decide which metrics are the default."""

    def __init__(
        self,
        reference_sets: Sequence[Any],
        metrics: Sequence[MetricLike] | None,
        videos: Any,
        decode: Any,
        clean: Clean,
    ) -> None:
        are_timed = any(holds_events(one) if isinstance(one, Mapping) else are_paths(one) for one in reference_sets)
        self.metrics = make_metrics(DEFAULT_EVENT_METRICS if metrics is None and are_timed else metrics)
        self.takes_events = take_events(self.metrics)
        self.keys = [key for metric in self.metrics for key in metric.result_keys]
        self.videos = videos
        self.reader = CaptionReader(decode, clean)

    def references(self, choice: Any) -> AnyReferences | None:
        """Return one set of references, or that of a file, in the form that the metrics take."""
        if choice is None:
            return None
        if self.takes_events:
            references = as_video_references(choice)
        elif isinstance(choice, str | os.PathLike):
            # The dataloader decides which clips are scored, so the other splits of a file do no harm.
            references = References.load(choice, ALL_SPLITS)
        else:
            references = as_any_references(choice)
        refuse_other_references(references, self.metrics)
        return references
