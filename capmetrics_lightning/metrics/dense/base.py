"""What metrics over timed events share: a sample is a video, and references by id name the whole set."""

import math
import weakref
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.events import ROUNDING_SECONDS, Event
from capmetrics_lightning.data.events.batch import EventBatch, TimedVideo, check_event_batch, readable, require_duration
from capmetrics_lightning.data.events.video_references import AnyReferences
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS
from capmetrics_lightning.data.timed_text.finding import SECONDS, UNITS, checked_unit, find_in_unit, in_seconds
from capmetrics_lightning.data.timed_text.times import Evidence, Reading, Scale
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.dense.packing import pack_videos, unpack_videos
from capmetrics_lightning.metrics.dense.table import EventTable
from capmetrics_lightning.metrics.lexical.meteor_aligner import find_meteor_files
from capmetrics_lightning.metrics.state import pack, unpack
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Mark, Records
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.scorer import AnyTarget, Ids, Predictions, scoring_method
from capmetrics_lightning.support.ids import clip_id, some
from capmetrics_lightning.support.transfer import CPU
from capmetrics_lightning.support.warning_types import CoverageWarning, InputWarning, warn
from capmetrics_lightning.text.cleaning import completion_of, rewarded_timed_text, timed_text_of

# A centre plus half a width may overshoot 1.
_LARGEST_SHARE = 1.5
_SHOWN_CHARACTERS = 300
# More text than this around a timeline is part of the paragraph.
_LONGEST_REMARK = 40


class EventMetric(CaptionMetric):
    """A metric whose ``preds`` are one list of ``Event`` a video, or a text with their times.

    ``target`` is an ``EventReferences``, or for each sample its events or a list of annotations. The protocols score
    every video of the references. So a target by id also puts a stand-in for each of its videos into the state, which
    counts if no rank brings a prediction. The state holds the events themselves, and all are scored after gathering.

    Attributes:
        scores_unpredicted: Whether the stand-ins count. A pass that is known to be cut short turns it off.
    """

    takes_events = True
    english_only = True
    takes_paragraphs: ClassVar[bool] = False
    skips_unpredicted: ClassVar[bool] = False
    # Ends the sentence "They ..." about videos without a prediction.
    fate_of_unpredicted: ClassVar[str]

    def __init__(
        self, *, name: str | None, settings: Mapping[str, Any], unit: str | int | None = None, **kwargs: Any
    ) -> None:
        data, unit = find_meteor_files(), None if unit is None else checked_unit(unit)
        super().__init__(name=name, settings={**settings, **({} if unit is None else {"unit": unit})}, **kwargs)
        self._unit = unit
        self.scores_unpredicted = True
        self._meteor_data = data
        self._with_stand_in: set[Any] = set()
        self._last_target: weakref.ref[AnyReferences] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_last_target": None}

    @abstractmethod
    def _score_videos(self, table: EventTable) -> Tensor:
        """Return the float64 statistics ``[videos, columns]`` of a whole corpus."""

    @scoring_method
    def update(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> None:
        """Add a batch. Bad input raises before the state changes."""
        records = self._records(preds, target, ids, videos)
        if not any(len(getattr(self, state)) for state in self._state_types):
            self._with_stand_in, self._last_target = set(), None
        if isinstance(target, Mapping):
            self._add_stand_ins(target)
        self._append(records)

    @scoring_method
    def evaluate(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> Report:
        """Return a ``Report`` of these samples, and of the other videos of a target by id. No state is used."""
        records = self._records(preds, target, ids, videos)
        if isinstance(target, Mapping):
            given = set(records.ids)
            others = self._stand_ins(target, [key for key in target if clip_id(key) not in given])
            both = zip(pack(records, CPU), pack(others, CPU), strict=True)
            records = unpack(*map(torch.cat, both))
        return self._report(records)

    def _checked(self, preds: Any, target: Any, ids: Any) -> EventBatch:
        metric = type(self).__name__
        batch = check_event_batch(
            preds, target, ids, metric=metric, takes_paragraphs=self.takes_paragraphs, read=self._read
        )
        if self._unit not in (None, SECONDS) and any(row and not isinstance(row, str) for row in preds):
            warn(InputWarning, f"{metric} applies its unit to text alone. The times of an Event are seconds.")
        return batch

    def _read(self, caption: str, video: TimedVideo, owner: str) -> TimedVideo:
        """Whatever a model writes gives events, or none."""
        text, unit = (rewarded_timed_text if self.is_reward else timed_text_of)(caption), self._unit or SECONDS
        # Chapters fill a video, so the last true one ends where it does.
        end = max(event.end for events in video.annotations for event in events)
        duration = require_duration(video.duration, owner, unit) or end
        marks = Mark.TRUNCATED * (len(text) > MAX_CAPTION_CHARACTERS)
        found = find_in_unit(text := text[:MAX_CAPTION_CHARACTERS], unit)
        if self.takes_paragraphs and (found.evidence < Evidence.SURE or found.outside > _LONGEST_REMARK):
            found = Reading([])
        if self.takes_paragraphs and found.scale > Scale.UNKNOWN:
            # Only the order of the times matters, so bins stay as they are.
            unit, duration, video = 1, 1, replace(video, duration=math.inf)
        elif unit == SECONDS and found.scale >= (Scale.BINS if self._unit else Scale.LIKE_BINS):
            marks |= Mark.UNNAMED_BINS
        is_readable = unit != SECONDS or found.scale is not Scale.BINS
        events = [Event(*event) for event in in_seconds(found, duration, unit)] if is_readable else []
        if not events and self.takes_paragraphs and caption.strip():
            return replace(video, predicted=(Event(0.0, 0.0, caption[:MAX_CAPTION_CHARACTERS]),), marks=marks)
        if not events and completion_of(caption).strip() not in ("", "[]"):
            return replace(video, marks=marks | Mark.UNPARSED, unparsed=completion_of(caption)[:_SHOWN_CHARACTERS])
        return replace(video, predicted=tuple(self.cleaning(events)), marks=marks)

    def _cleaned(self, batch: Batch) -> Batch:
        assert isinstance(batch, EventBatch)
        timed = list(map(self._with_clean_references, batch.timed))
        marks = [
            Mark.CLEANED * any(event.caption != completion_of(event.caption) for event in new.predicted)
            | Mark.CLEANED_REFERENCES * (new.annotations != old.annotations)
            | new.marks
            for old, new in zip(batch.timed, timed, strict=True)
        ]
        return replace(batch, timed=timed, marks=marks)

    def _with_clean_references(self, video: TimedVideo) -> TimedVideo:
        """A blank event stays, since its times count. An annotation without a word is padding."""
        if not self.cleaning.signature:
            return video
        cleaned = [
            tuple(Event(start, end, self.cleaning.reference(caption)) for start, end, caption in events)
            for events in video.annotations
        ]
        kept = [events for events in cleaned if any(event.caption.strip() for event in events)]
        return replace(video, annotations=tuple(kept or cleaned))

    def _is_truncated(self, video: TimedVideo) -> bool:
        return False

    def measure(self, batch: Batch) -> Measured:
        assert isinstance(batch, EventBatch)
        return Measured(
            pack_videos(batch.timed),
            empty=[not any(event.caption.strip() for event in video.predicted) for video in batch.timed],
            truncated=list(map(self._is_truncated, batch.timed)),
            details=[video.unparsed and f"No event was found in: {video.unparsed}" for video in batch.timed],
        )

    def _add_stand_ins(self, target: Mapping[Any, Any]) -> None:
        # Going through all videos for each batch would take a time that grows with the square of their number.
        if self._last_target is not None and self._last_target() is target:
            return
        if missing := [key for key in target if key not in self._with_stand_in]:
            self._append(self._stand_ins(target, missing))
            self._with_stand_in.update(missing)
        # Any other mapping may have changed by the next batch.
        self._last_target = weakref.ref(target) if isinstance(target, AnyReferences) else None

    def _stand_ins(self, target: Mapping[Any, Any], ids: list[Any]) -> Records:
        marks = Mark.UNPREDICTED | (Mark.SKIPPED if self.skips_unpredicted else 0)
        return replace(self._records([()] * len(ids), target, ids, None), marks=[marks] * len(ids))

    def _statistics(self, records: Records) -> Tensor:
        table, durations = unpack_videos(records.spans)
        if 2 * len(records.marked(Mark.UNNAMED_BINS)) >= max(_count_timed(records, table), 1):
            self._withhold(
                "The times in the text look like bins, such as <time=5> or 'From 05 to 40', and not like seconds. Name "
                f"them with unit=: {UNITS}; or 'seconds' if they are."
            )
        _warn_of_odd_times(table, durations)
        if not self.takes_paragraphs and (reason := _fractions_note(table)):
            self._withhold(reason)
        with torch.autocast(self.work_device.type, enabled=False):
            return self._score_videos(table)

    def _deduplicated(self, records: Records) -> tuple[Records, dict[str, int]]:
        stand_ins = set(records.marked(Mark.UNPREDICTED))
        given = [position for position in range(len(records)) if position not in stand_ins]
        predicted = {records.ids[position] for position in given}
        # Each rank brings its own stand-ins, which are no repeated samples.
        by_content = {(records.ids[at], records.reference_digests[at]): at for at in sorted(stand_ins)}
        kept = [at for (name, _), at in by_content.items() if self.scores_unpredicted and name not in predicted]
        scored, counts = super()._deduplicated(records.select(given + kept))
        missing = sorted({records.ids[position] for position in kept})
        if missing:
            warn(
                CoverageWarning,
                f"{type(self).__name__}: {len(missing)} of {counts['scored'] + counts['skipped']} videos with "
                f"references have no prediction: {some(missing)}. They {self.fate_of_unpredicted}, as the protocol "
                "says. To score part of a set on purpose, name the metrics and pass intersect=True, or in Python "
                "references.subset(ids).",
                topic=f"{self.name} lacks videos",
            )
        if unparsed := [scored.ids[position] for position in scored.marked(Mark.UNPARSED)]:
            warn(
                CoverageWarning,
                f"No event was found in the text of {len(unparsed)} of {len(scored)} videos, which score as videos "
                f"without events: {some(unparsed)}. The report's details show each text.",
                topic="text without events",
            )
        return scored, {**counts, "unpredicted": len(missing), "unparsed": len(unparsed)}

    def _with_predictions(self, report: Report, records: Records) -> Report:
        table, _ = unpack_videos(records.spans)
        lists = list(table.by_list())
        predicted = {
            name: list(map(Event, *table.times[lists[first]].T.tolist(), table.captions[lists[first]]))
            for name, first in zip(records.ids, table.predicted_lists.tolist(), strict=True)
        }
        missing = {records.ids[position] for position in records.marked(Mark.UNPREDICTED)}
        return replace(
            report,
            captions={name: readable(events) for name, events in predicted.items()},
            events={name: events for name, events in predicted.items() if name not in missing},
        )


def _count_timed(records: Records, table: EventTable) -> int:
    """Count the videos in whose prediction there are times."""
    return len({*np.flatnonzero(table.predicted_counts).tolist(), *records.marked(Mark.UNNAMED_BINS)})


def _warn_of_odd_times(table: EventTable, durations: NDArray[np.float64]) -> None:
    starts, ends = table.times.T
    outside = (starts < 0) | (ends > durations[table.videos] + ROUNDING_SECONDS)
    predicted, true = outside[~table.is_true].sum(), outside[table.is_true].sum()
    backwards = (ends < starts)[~table.is_true].sum()
    if predicted or true:
        warn(
            InputWarning,
            f"{predicted} predicted and {true} reference events start before 0 or end after their video does. They are "
            "scored with the times as given, which must be seconds.",
            topic="events outside their video",
        )
    if backwards:
        warn(
            InputWarning,
            f"{backwards} predicted events end before they start, and so overlap nothing.",
            topic="events that run backwards",
        )


def _fractions_note(table: EventTable) -> str:
    """Many models predict times as shares of the duration. Those lie within the video, and score about 0."""
    predicted, true = table.times[~table.is_true, 1], table.times[table.is_true, 1]
    if not (len(predicted) > 1 and predicted.max() <= _LARGEST_SHARE < np.median(true) / 2):
        return ""
    return (
        f"No predicted event ends after {predicted.max():.2f} s, and half of the reference events end after "
        f"{np.median(true):.0f} s. If the predicted times are shares of the duration, multiply them by it."
    )
