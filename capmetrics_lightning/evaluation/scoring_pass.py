"""One pass over one dataloader."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from capmetrics_lightning.data.events.batch import readable_references
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, cut_long_captions
from capmetrics_lightning.data.references import References
from capmetrics_lightning.evaluation.plan import Plan
from capmetrics_lightning.evaluation.previews import Previews
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.step_output import StepOutput, refuse_default_collation, warn_of_other_references
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.report import Report, merge_reports
from capmetrics_lightning.support.ids import look_up, some


class ScoringPass:
    """Feeds fresh copies of the metrics, so that nothing is left over from an interrupted pass.

    A rehearsal, such as a sanity check, only looks for mistakes in the input and gives no report.

    Attributes:
        label: The start of every key that the pass logs, such as ``val``.
        loader: The dataloader.
        batches: How many batches this rank has seen.
        previews: Shows the clips of this pass.
    """

    def __init__(
        self,
        plan: Plan,
        label: str,
        references: AnyReferences | None,
        ranks: Ranks,
        *,
        metrics: Sequence[CaptionMetric] | None = None,
        loader: Any = None,
        is_rehearsal: bool = False,
    ) -> None:
        self.label = label
        self.batches = 0
        self.metrics = [_fresh_copy(metric, ranks) for metric in metrics or plan.metrics]
        self._is_rehearsal = is_rehearsal
        self.loader = loader
        self.ranks = ranks
        self._reader = plan.reader
        self._references = references
        self._videos = plan.videos
        if isinstance(references, References) and any(metric.needs_videos for metric in self.metrics):
            self._videos = references.locate_videos(plan.videos)
        self.previews = Previews(self._videos, ranks)
        self._batch_references: dict[str, Any] = {}
        self._cut: set[str] = set()

    def add(self, step: StepOutput, batch: Any) -> None:
        """Update every metric."""
        self.batches += 1
        from_batch = self._references is None and any(metric.needs_references for metric in self.metrics)
        if from_batch and step.references is None:
            raise ValueError(
                f"There are no references for the clips {step.ids[:3]} of {self.label!r}. Pass references=, or put "
                "'references' in the batch or in what the step returns."
            )
        if from_batch:
            refuse_default_collation(step, batch, self.loader)
        elif isinstance(self._references, References) and self.batches == 1:
            warn_of_other_references(step, self._references, self.label)
        references = step.references if from_batch else self._references
        videos = step.videos if self._videos is None else self._videos
        captions, cut = cut_long_captions(self._reader(step))
        with self._reader.watch.covering():
            for metric in self.metrics:
                feed = metric.rehearse if self._is_rehearsal else metric.update
                feed(captions, references, ids=step.ids, videos=videos)
        self._cut.update(step.ids[position] for position in cut)
        if from_batch:
            rows = (
                [look_up(references, name) for name in step.ids] if isinstance(references, Mapping) else step.references
            )
            self._batch_references.update(zip(step.ids, rows, strict=True))

    def abandon(self) -> None:
        """Stop what the metrics have under way, such as a judge's requests."""
        for metric in self.metrics:
            metric.reset()

    @contextmanager
    def abandoning_on_error(self) -> Iterator[None]:
        """Give the pass up if the block raises or is interrupted."""
        try:
            yield
        except BaseException:
            self.abandon()
            raise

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
        cut = sorted({name for part in self.ranks.gather(list(self._cut)) for name in part})
        if cut:
            warnings.warn(
                f"{len(cut)} captions of {self.label!r} are scored on their first {MAX_CAPTION_CHARACTERS:,} "
                f"characters, and count as truncated: {some(cut)}. Limit the length of what the model generates.",
                stacklevel=2,
            )
            reports = [
                replace(one, counts=one.counts | {"truncated": max(len(cut), one.counts["truncated"])})
                for one in reports
            ]
        report = merge_reports(reports)
        return replace(report, signature=report.signature | self._reader.cleaning.signature)

    def references_of(self, ids: Sequence[str]) -> dict[str, Sequence[str]]:
        """Return the references of a few clips, whichever rank has seen them. Every rank must call it."""
        known: Mapping[str, Any] = self._batch_references if self._references is None else self._references
        texts = readable_references if self.metrics[0].takes_events else lambda found: list(map(str, found))
        seen = {name: texts(found) for name in ids if (found := known.get(name)) is not None}
        if self._references is None:
            seen = {name: found for part in self.ranks.gather(seen) for name, found in part.items()}
        return {name: seen.get(name, ()) for name in ids}


def _fresh_copy(metric: CaptionMetric, ranks: Ranks) -> CaptionMetric:
    copy = metric.clone()
    copy.reset()
    # A one-device Trainer may run on a single rank of a job whose process group is still alive.
    copy.sync_on_compute = ranks.several
    return copy.to(ranks.device)
