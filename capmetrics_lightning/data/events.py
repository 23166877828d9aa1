"""Captions with a start and an end, as dense captioning has them."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from capmetrics_lightning.data.atomic import PathLike
from capmetrics_lightning.data.formats.loading import SplitChoice, naming_file, read_references
from capmetrics_lightning.data.ids import by_clip_id, clip_id
from capmetrics_lightning.data.limits import check_caption_length, check_reference_count


class Event(NamedTuple):
    """A caption of the stretch of a video from ``start`` to ``end``, in seconds."""

    start: float
    end: float
    caption: str


def check_events(values: Any, owner: str) -> tuple[Event, ...]:
    """Return the events of one video. Times may be out of order or range, as they are in official files."""
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise TypeError(f"The events of {owner} must be a list of Event(start, end, caption), not {values!r:.80}.")
    events = []
    for position, value in enumerate(values):
        name = f"Event {position} of {owner}"
        if not (isinstance(value, list | tuple) and len(value) == 3 and isinstance(value[2], str)):
            raise TypeError(f"{name} must be Event(start, end, caption), not {value!r:.80}.")
        check_caption_length(value[2], name)
        events.append(Event(_seconds(value[0], name), _seconds(value[1], name), value[2]))
    return tuple(events)


def _seconds(time: Any, owner: str) -> float:
    plain = time.item() if getattr(time, "ndim", None) == 0 else time
    if isinstance(plain, bool) or not isinstance(plain, numbers.Real) or not math.isfinite(plain):
        raise ValueError(f"{owner} has the time {time!r:.80}, which is not a finite number of seconds.")
    return float(plain)


class EventReferences(Mapping[str, Sequence[Sequence[Event]]]):
    """A read-only mapping from video id to its events in each of several annotations, which stay apart.

    ``events[video][i]`` holds the events of annotation ``i`` in their given order, and is empty if that annotation
    lacks the video.

    Args:
        annotations: One mapping from video id to events for each annotator or file.
        durations: The length in seconds of the videos for which it is known.

    Example:
        >>> events = EventReferences({"v": [Event(0, 4, "a dog runs")]}, {"w": [Event(1, 2, "a cat sleeps")]})
        >>> events["v"]
        ((Event(start=0.0, end=4.0, caption='a dog runs'),), ())
    """

    def __init__(
        self, *annotations: Mapping[Any, Sequence[Event]], durations: Mapping[Any, float] | None = None
    ) -> None:
        if not annotations or not all(isinstance(annotation, Mapping) for annotation in annotations):
            raise TypeError(
                "EventReferences takes one or more mappings from video id to events. Read files with "
                "EventReferences.load(*paths)."
            )
        checked = [
            {video: check_events(events, f"video {video!r}") for video, events in by_clip_id(one, "events").items()}
            for one in annotations
        ]
        self._videos = {video: tuple(one.get(video, ()) for one in checked) for one in checked for video in one}
        for video, by_annotation in self._videos.items():
            if not any(by_annotation):
                raise ValueError(f"There are no events for video {video!r}. Give it at least one, or leave it out.")
            check_reference_count(max(by_annotation, key=len), f"video {video!r}")
        self._durations = {
            video: _seconds(duration, f"The duration of video {video!r}")
            for video, duration in by_clip_id(durations or {}, "durations").items()
        }

    @classmethod
    def load(
        cls,
        *paths: PathLike,
        split: SplitChoice = None,
        id_field: str | None = None,
        caption_field: str | None = None,
    ) -> "EventReferences":
        """Read one annotation from each file of timed events. The options are those of ``References.load``."""
        if not paths:
            raise TypeError("EventReferences.load takes the path of at least one file.")
        annotations, durations = [], {}
        for path in paths:
            events: dict[str, list[Event]] = {}
            for entry in read_references(path, split, id_field, caption_field):
                if entry.caption is None:
                    continue
                if entry.span is None:
                    raise ValueError(f"{path}: The captions have no start and end. Read them with References.load.")
                events.setdefault(entry.clip, []).append(Event(*entry.span, entry.caption))
                if entry.duration is not None:
                    durations[entry.clip] = entry.duration
            with naming_file(path):
                for video, listed in events.items():
                    check_reference_count(listed, f"video {video!r}")
            annotations.append(events)
        return cls(*annotations, durations=durations)

    @property
    def durations(self) -> Mapping[str, float]:
        """The length in seconds of each video for which it is known; where files differ, that of the last."""
        return MappingProxyType(self._durations)

    def __getitem__(self, key: str | int) -> tuple[tuple[Event, ...], ...]:
        try:
            return self._videos[clip_id(key)]
        except TypeError:
            raise KeyError(key) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._videos)

    def __len__(self) -> int:
        return len(self._videos)

    def __repr__(self) -> str:
        count = sum(len(events) for video in self._videos.values() for events in video)
        return f"EventReferences({len(self)} videos, {count} events)"
