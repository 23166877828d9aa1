"""A reward for the form of timed text."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.data.events import EventReferences
from capmetrics_lightning.data.events.batch import duration_for
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS
from capmetrics_lightning.data.timed_text.finding import SECONDS, checked_unit, find_in_unit, in_seconds
from capmetrics_lightning.data.timed_text.times import Scale
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.calling import reward_call
from capmetrics_lightning.rewards.samples import flat_texts
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.text.cleaning import REWARD_CLEANING, rewarded_timed_text
from capmetrics_lightning.text.events import as_event_references

# A model that writes whole seconds rounds the video's end up.
_SLACK_SECONDS = 1.0
_REMARK_CHARACTERS = 200


class TimedFormatReward(Reward):
    """The share of a completion's events that are well formed, and 0 if it has none.

    An event is well formed if its times can be read, it has words, it ends after it starts and within the video, and no
    earlier one has the same times. Every 200 characters before or after the events count as one that is not. It says
    nothing of whether an event is true, so mix it with a reward that does.

    Args:
        references: The training videos' events, of which only the durations are used. Without them, no event is too
            late.
        unit: As for ``parse_events``. Bins need the durations.

    Example:
        >>> TimedFormatReward()([["0 - 5 seconds, A dog runs. 9 - 7 seconds, It sits.", "A dog runs."]], ["a"])
        tensor([[0.5000, 0.0000]], dtype=torch.float64)
    """

    def __init__(self, references: Any = None, *, unit: str | int = SECONDS) -> None:
        self._unit = checked_unit(unit)
        super().__init__("timed_format", {"metric": "timed_format", "unit": self._unit})
        self._references = None if references is None else as_event_references(references)
        self._save_as(references=self._references)

    @property
    def needs_ids(self) -> bool:
        return self._references is not None

    @eager
    @reward_call
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        names = check_ids(ids)
        texts, shape = flat_texts(captions, names)
        durations = [duration_for(self._references, name, self._unit) for name in names]
        shares = [self._share(text, durations[at // shape[1]]) for at, text in enumerate(REWARD_CLEANING(texts))]
        values = torch.tensor(shares, dtype=torch.float64).view(shape)
        return values if self.device.type == "mps" else values.to(self.device)

    def with_references(self, references: Mapping[Any, Any]) -> Reward:
        if not (isinstance(references, EventReferences) and references.durations):
            return self
        other = self._copy_saved_as(references=references)
        other._references = references
        return other

    def _share(self, text: str, duration: float | None) -> float:
        text = rewarded_timed_text(text)
        if len(text) > MAX_CAPTION_CHARACTERS:
            return 0.0
        found = find_in_unit(text, self._unit)
        if not found.stretches or (self._unit == SECONDS and found.scale is Scale.BINS):
            return 0.0
        events = in_seconds(found, duration, self._unit)
        # Without a duration, the last of some points has no length through no fault of the model.
        is_open = duration is None and found.stretches[-1].end is None
        fit = {
            (start, end)
            for at, (start, end, _) in enumerate(events, 1)
            if (start < end or (is_open and at == len(events))) and end <= (duration or end) + _SLACK_SECONDS
        }
        return len(fit) / (len(events) + found.broken + found.outside // _REMARK_CHARACTERS)
