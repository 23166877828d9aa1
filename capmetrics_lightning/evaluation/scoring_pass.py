"""One pass over one dataloader."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from capmetrics_lightning.data.events.batch import readable_references
from capmetrics_lightning.data.events.video_references import AnyReferences, as_any_references, as_video_references
from capmetrics_lightning.data.formats.loading import ALL_SPLITS
from capmetrics_lightning.data.references import References
from capmetrics_lightning.evaluation.previews import Previews
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.step_output import StepOutput, refuse_default_collation, warn_of_other_references
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.dense.choice import refuse_other_references, take_events
from capmetrics_lightning.metrics.report import Report, merge_reports
from capmetrics_lightning.support.ids import look_up


class ScoringPass:
    """Feeds fresh copies of the metrics, so that nothing is left over from an interrupted pass.

    Attributes:
        label: The start of every key that the pass logs, such as ``val``.
        loader: The dataloader.
        batches: How many batches this rank has seen.
        previews: Shows the clips of this pass.
    """

    def __init__(
        self,
        label: str,
        loader: Any,
        metrics: Sequence[CaptionMetric],
        references: AnyReferences | None,
        videos: Any,
        ranks: Ranks,
        device: torch.device,
    ) -> None:
        if isinstance(references, References) and any(metric.needs_videos for metric in metrics):
            videos = references.locate_videos(videos)
        self.label = label
        self.batches = 0
        self.metrics = [_fresh_copy(metric, device, ranks) for metric in metrics]
        self.previews = Previews(videos, ranks)
        self.loader = loader
        self._references = references
        self._videos = videos
        self.ranks = ranks
        self._batch_references: dict[str, Any] = {}

    def add(self, step: StepOutput, batch: Any) -> None:
        """Update every metric."""
        self.batches += 1
        from_batch = self._references is None and any(metric.needs_references for metric in self.metrics)
        if from_batch and step.references is None:
            raise ValueError(
                f"CaptionEvaluator has no references for the clips {step.ids[:3]} of {self.label!r}. Give it "
                "references=, or put 'references' in the batch or in what the step returns."
            )
        if from_batch:
            refuse_default_collation(step, batch, self.loader)
        elif isinstance(self._references, References) and self.batches == 1:
            warn_of_other_references(step, self._references, self.label)
        references = step.references if from_batch else self._references
        videos = step.videos if self._videos is None else self._videos
        for metric in self.metrics:
            metric.update(step.captions, references, ids=step.ids, videos=videos)
        if from_batch:
            rows = (
                [look_up(references, name) for name in step.ids] if isinstance(references, Mapping) else step.references
            )
            self._batch_references.update(zip(step.ids, rows, strict=True))

    def score_only_what_was_seen(self) -> None:
        """In a pass that was cut short, the videos that it never reached are no fault of the model."""
        warnings.warn(
            f"The Trainer's limit on batches cut the pass of {self.label!r} short. Only the videos that it reached are "
            "scored, so the scores are not those of the whole set.",
            stacklevel=2,
        )
        for metric in self.metrics:
            if isinstance(metric, EventMetric):
                metric.scores_unpredicted = False

    def report(self) -> Report:
        """Return the report of all ranks. Every rank must call it."""
        reports = []
        for metric in self.metrics:
            with self.ranks.holding_errors():
                reports.append(metric.report())
        self.ranks.raise_held_error()
        return merge_reports(reports)

    def references_of(self, ids: Sequence[str]) -> dict[str, Sequence[str]]:
        """Return the references of a few clips, whichever rank has seen them. Every rank must call it."""
        known: Mapping[str, Any] = self._batch_references if self._references is None else self._references
        texts = readable_references if self.metrics[0].takes_events else lambda found: list(map(str, found))
        seen = {name: texts(found) for name in ids if (found := known.get(name)) is not None}
        if self._references is None:
            seen = {name: found for part in self.ranks.gather(seen) for name, found in part.items()}
        return {name: seen.get(name, ()) for name in ids}


def checked_references(choice: Any, metrics: Sequence[CaptionMetric]) -> AnyReferences:
    """Return one set of references, or that of a file, in the form that the metrics take."""
    if take_events(metrics):
        references = as_video_references(choice)
    elif isinstance(choice, str | os.PathLike):
        # The dataloader decides which clips are scored, so the other splits of a file do no harm.
        references = References.load(choice, ALL_SPLITS)
    else:
        references = as_any_references(choice)
    refuse_other_references(references, metrics)
    return references


def _fresh_copy(metric: CaptionMetric, device: torch.device, ranks: Ranks) -> CaptionMetric:
    copy = metric.clone()
    copy.reset()
    # A one-device Trainer may run on a single rank of a job whose process group is still alive.
    copy.sync_on_compute = ranks.several
    return copy.to(device)
