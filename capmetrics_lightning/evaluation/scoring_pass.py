"""One pass over one dataloader."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from capmetrics_lightning.data.batch import check_batch
from capmetrics_lightning.data.events.batch import readable_references
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, cut_long_captions
from capmetrics_lightning.data.references import References
from capmetrics_lightning.evaluation.batch_references import BatchReferences, are_of_other_clips
from capmetrics_lightning.evaluation.plan import Plan, keys_of
from capmetrics_lightning.evaluation.previews import Previews
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.step_output import StepOutput, refuse_default_collation, sample_numbers
from capmetrics_lightning.metrics import counting
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.out_of_memory import ReductionOutOfMemory
from capmetrics_lightning.scoring.inputs import Samples
from capmetrics_lightning.scoring.report import Report, merge_reports
from capmetrics_lightning.scoring.scorer import OUT_OF_MEMORY
from capmetrics_lightning.support.ids import look_up, some
from capmetrics_lightning.support.progress import SlowWork
from capmetrics_lightning.support.warning_types import (
    CoverageWarning,
    warn,
)

_ROWS_AT_ONCE = 64
_ROWS_COUNTED_AT_ONCE = 1024
# So many samples tell whether the batches' references are the callback's, and this share of them that they are not.
_SAMPLES_CHECKED, _OTHER_SHARE = 32, 0.5


class ScoringPass:
    """Feeds fresh copies of the metrics, so that nothing is left over from an interrupted pass.

    A rehearsal, such as a sanity check, only looks for mistakes in the input and gives no report.

    Attributes:
        label: The start of every key that the pass logs, such as ``val``.
        keys: Those of all metrics for these references, whether or not they are due.
        loader: The dataloader.
        batches: How many batches this rank has seen.
        videos: The folder or mapping in which ids are looked up, if there is one.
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
        self.label, self.plan = label, plan
        self.batches = 0
        self._due = [metric.with_defaults(plan.reader.cleaning) for metric in metrics or plan.metrics]
        self.keys = keys_of(plan.metrics_for(references))
        self.metrics = [_fresh_copy(metric, ranks) for metric in self._due if metric.result_keys[0] in self.keys]
        self._takes_events = plan.takes_events
        self._from_batch = references is None and any(metric.needs_references for metric in self._due)
        self._candidates = plan.metrics if plan.follows_references and references is None else []
        self._is_rehearsal = is_rehearsal
        self.loader = loader
        self.ranks = ranks
        self._reader = plan.reader
        self._references = references
        self.videos = plan.videos
        if isinstance(references, References) and any(metric.needs_videos for metric in self.metrics):
            self.videos = references.locate_videos(plan.videos)
        self.previews = Previews(self.videos, ranks)
        self._batch_references = BatchReferences(ranks, plan.reader.cleaning)
        self._cut: set[str] = set()
        self._waiting: list[tuple[str, Any]] = []
        self._samples = 0
        self._slow_work = SlowWork()
        self._lacks_ids = False
        self._captions: dict[str, Any] = {}
        self._are_other_references: list[bool] = []

    def add(self, step: StepOutput, batch: Any, *, first_row: int | None = None) -> list[str]:
        """Update every metric, and return the samples' ids. A host that numbers its rows gives the ``first_row``."""
        self.batches += 1
        ids = self._numbered(len(step.captions), first_row) if step.ids is None else step.ids
        self._samples += len(ids)
        captions, references = self._reader(step), self._references
        if self._from_batch:
            references = self._step_references(step, batch, ids, captions)
        elif isinstance(references, References) and len(self._are_other_references) < _SAMPLES_CHECKED:
            self._are_other_references += are_of_other_clips(step.references, references, ids)
        self._captions.update(zip(ids, captions, strict=False))
        videos = step.videos if self.videos is None else self.videos
        # The first batch shows a wiring mistake at once.
        may_wait = (
            self.batches > 1
            and not self._is_rehearsal
            and isinstance(self._references, References)
            and len(captions) == len(ids)
        )
        if may_wait:
            self._waiting += zip(ids, captions, strict=True)
            self._count_waiting(_ROWS_COUNTED_AT_ONCE)
        start = time.monotonic()
        for metric in self.metrics:
            if may_wait and _counts_words(metric):
                continue
            # Once a clip is known to have several rows, those metrics wait for all its references.
            if self._is_rehearsal or not (self._batch_references.has_split_clips and metric.needs_references):
                self._feed(metric, captions, references, ids, videos)
        if self.ranks.rank == 0:
            self._slow_work.add(time.monotonic() - start, f"{self.label}: {self._samples:,} captions scored")
        return ids

    def _count_waiting(self, fewest: int) -> None:
        """Counting takes a third less time in a few large batches than in many small ones."""
        if len(self._waiting) >= fewest:
            (ids, captions), self._waiting = map(list, zip(*self._waiting, strict=True)), []
            for metric in filter(_counts_words, self.metrics):
                self._feed(metric, captions, self._references, ids, None)

    def _feed(self, metric: CaptionMetric, captions: list[Any], references: Any, ids: list[str], videos: Any) -> None:
        captions, cut = metric.within_limit(captions)
        (metric.rehearse if self._is_rehearsal else metric.update)(captions, references, ids=ids, videos=videos)
        self._cut.update(ids[position] for position in cut)

    def _numbered(self, size: int, first_row: int | None) -> list[str]:
        if self._references is not None or self.videos is not None:
            raise ValueError(
                f"The callback found no 'ids' in {self.label!r}, by which it looks up references and videos. Return "
                "{'ids': ids, 'captions': captions} from the step."
            )
        self._lacks_ids = True
        if first_row is not None:
            return list(map(str, range(first_row, first_row + size)))
        return sample_numbers(self._samples, size, self.batches, self.loader, self.ranks)

    def _step_references(self, step: StepOutput, batch: Any, ids: list[str], captions: list[Any]) -> Any:
        """Return the references that came with a batch, and keep them in case a clip turns out to have several rows."""
        given = step.references
        if given is None:
            raise ValueError(
                f"There are no references for the clips {ids[:3]} of {self.label!r}. Pass references=, or put "
                "'references' in the batch or in what the step returns."
            )
        refuse_default_collation(step, batch, self.loader)
        if self._takes_events:
            rows = [look_up(given, name) for name in ids] if isinstance(given, Mapping) else given
            self._batch_references.by_id.update(zip(ids, rows, strict=False))
            return given
        if isinstance(given, list | tuple) and all(isinstance(row, str) for row in given):
            given = [[row] for row in given]
        shown, _ = cut_long_captions(captions)
        clips = check_batch(shown, given, ids, metric=type(self._due[0]).__name__, needs_references=True).references
        self._batch_references.add(ids, captions, clips, step.videos)
        return clips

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
        warn(
            CoverageWarning,
            f"The Trainer's limit on batches cut the pass of {self.label!r} short. Only the videos that it reached are "
            "scored, so the scores are not those of the whole set.",
        )
        for metric in self.metrics:
            if isinstance(metric, EventMetric):
                metric.scores_unpredicted = False

    def report(self) -> Report:
        """Return the report of all ranks. Every rank must call it."""
        with self.ranks.holding_errors():
            self._count_waiting(1)
        self.ranks.raise_held_error()
        withheld, counts = self._settle_references()
        reports = {}
        for metric in self.metrics:
            # The step over the whole corpus may run out of memory too, and on one rank alone.
            with self.ranks.holding_errors(), suppress(ReductionOutOfMemory):
                if metric.name not in withheld:
                    report = metric.report()
                    reports[metric.name] = replace(report, counts=report.counts | counts)
        self.ranks.raise_held_error()
        everywhere = set(reports).intersection(*self.ranks.gather(list(reports)))
        reports = {name: report for name, report in reports.items() if name in everywhere}
        captions = next(iter(reports.values())).captions if reports else self._all_captions()
        parts = [
            reports.get(one.name) or one.withheld_report(captions, withheld.get(one.name, OUT_OF_MEMORY))
            for one in self.metrics
        ]
        cut = sorted({name for part in self.ranks.gather(list(self._cut)) for name in part})
        if cut:
            warn(
                CoverageWarning,
                f"{len(cut)} captions of {self.label!r} are scored on their first {MAX_CAPTION_CHARACTERS:,} "
                f"characters, and count as truncated: {some(cut)}. Limit the length of what the model generates.",
                topic="runaway captions",
            )
            parts = [
                replace(one, counts=one.counts | {"truncated": max(len(cut), one.counts.get("truncated", 0))})
                for one in parts
            ]
        return merge_reports(parts)

    def _all_captions(self) -> dict[str, str]:
        """What the model generated is saved even if no metric has scored it."""
        own = dict(zip(self._captions, self._reader.cleaning(list(self._captions.values())), strict=True))
        return {name: text for part in self.ranks.gather(own) for name, text in part.items()}

    def _settle_references(self) -> tuple[dict[str, str], dict[str, int]]:
        """Do what needs all ranks' references. Return why metrics are withheld, and the counts of pooling."""
        if not self._from_batch or self._takes_events:
            checks = [check for part in self.ranks.gather(self._are_other_references) for check in part]
            if sum(checks) <= _OTHER_SHARE * len(checks):
                return {}, {}
            reason = (
                f"The batches of {self.label!r} bring other references than the callback has for their ids. If those "
                "are of another split, pass test_references=, or no references at all."
            )
            return self._for_all_that_need_references(reason), {}
        if any(self.ranks.gather(self._lacks_ids)) and self._batch_references.look_like_one_row_a_reference():
            reason = (
                f"The rows of {self.label!r} have no ids and one reference each, and most repeat another's caption, so "
                "a clip may have several rows. Give each row its clip's id."
            )
            return self._for_all_that_need_references(reason), {}
        counts = self._batch_references.pool()
        complete = {} if self._batch_references.has_split_clips else {metric.name: metric for metric in self.metrics}
        if self._candidates:
            names = self._batch_references.default_metric_names()
            self.keys = keys_of(metric for metric in self._candidates if metric.name in names)
            # If all that is due leaves the set, it stays, and is withheld.
            due = [metric for metric in self._due if metric.name in names] or self.metrics
            self.metrics = [complete.get(metric.name) or _fresh_copy(metric, self.ranks) for metric in due]
        lacking = [metric for metric in self.metrics if metric.needs_references and metric.name not in complete]
        return self._score_again(lacking), counts

    def _for_all_that_need_references(self, reason: str) -> dict[str, str]:
        return {metric.name: reason for metric in self.metrics if metric.needs_references}

    def _score_again(self, metrics: list[CaptionMetric]) -> dict[str, str]:
        """Give these metrics the kept rows in place of what they have. Return why some cannot take them."""
        rows, files, withheld = self._batch_references.rows, self._batch_references.videos, {}
        has_videos = self.videos is not None or all(row.id in files for row in rows)
        for metric in metrics:
            metric.reset()
            if metric.needs_videos and not all(self.ranks.gather(has_videos)):
                withheld[metric.name] = (
                    "A clip's references came in several rows, and its frames were not kept until the last. Give the "
                    "callback references= or videos=."
                )
                continue
            with self.ranks.holding_errors():
                for start in range(0, len(rows), _ROWS_AT_ONCE):
                    ids, captions, references, _ = map(list, zip(*rows[start : start + _ROWS_AT_ONCE], strict=True))
                    videos = list(map(files.get, ids)) if self.videos is None else self.videos
                    self._feed(metric, captions, references, ids, videos)
        if metrics:
            self.ranks.raise_held_error()
        return withheld

    def samples_of(self, report: Report) -> Samples:
        """Return what all ranks have scored, as the arguments of ``evaluate``. Every rank must call it."""
        ids, is_gathered = list(report.predictions), self._from_batch and not self._takes_events
        target = list(self.references_of(ids).values()) if is_gathered else self._references
        return Samples(list(report.predictions.values()), target, ids)

    def references_of(self, ids: Sequence[str]) -> dict[str, Sequence[str]]:
        """Return the references of a few clips, whichever rank has seen them. Every rank must call it."""
        known: Mapping[str, Any] = self._batch_references.by_id if self._references is None else self._references
        texts = readable_references if self._takes_events else lambda found: list(map(str, found))
        seen = {name: texts(found) for name in ids if (found := known.get(name)) is not None}
        if self._references is None:
            seen = {name: found for part in self.ranks.gather(seen) for name, found in part.items()}
        return {name: seen.get(name, ()) for name in ids}


def _counts_words(metric: CaptionMetric) -> bool:
    return type(metric).__module__ == counting.__name__


def _fresh_copy(metric: CaptionMetric, ranks: Ranks) -> CaptionMetric:
    copy = metric.clone()
    copy.reset()
    # A one-device Trainer may run on a single rank of a job whose process group is still alive.
    copy.sync_on_compute = ranks.several
    return copy.to(ranks.device)
