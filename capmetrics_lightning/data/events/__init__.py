"""Captions with a start and an end, as dense captioning has them.

Pickled reports name this module for its classes, so they are defined here.
"""

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, SupportsIndex

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import Loaded, Source, SplitChoice, naming_file, read_references
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, check_caption_length, check_reference_count
from capmetrics_lightning.support.ids import by_clip_id, clip_id, some
from capmetrics_lightning.support.pickling import as_data, brief_in_yaml, plain

# Files round times to hundredths of a second or to float32.
ROUNDING_SECONDS = 0.006


class Event(NamedTuple):
    """A caption of the stretch of a video from ``start`` to ``end``, in seconds."""

    start: float
    end: float
    caption: str

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("Event", *map(plain, self))


def is_event(value: Any) -> bool:
    """Tell whether a value has the form of an ``Event``, whatever its times."""
    has_form = isinstance(value, list | tuple) and len(value) == 3 and isinstance(value[2], str)
    return isinstance(value, Event) or (has_form and not isinstance(value[0], str))


def check_events(values: Any, owner: str) -> tuple[Event, ...]:
    """Return the events of one video. Times may be out of order or range, as they are in official files."""
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise TypeError(f"The events of {owner} must be a list of Event(start, end, caption), not {values!r:.80}.")
    events = []
    for position, value in enumerate(values):
        if _needs_no_conversion(value):
            events.append(value if type(value) is Event else Event(*value))
            continue
        name = f"Event {position} of {owner}"
        if not (isinstance(value, list | tuple) and len(value) == 3 and isinstance(value[2], str)):
            is_collated = isinstance(value, Event) and getattr(value.start, "ndim", 0) == 1
            hint = " If a DataLoader made it, give that collate_fn=collate_captions." if is_collated else ""
            raise TypeError(f"{name} must be Event(start, end, caption), not {value!r:.80}.{hint}")
        check_caption_length(value[2], name)
        events.append(Event(_seconds(value[0], name), _seconds(value[1], name), value[2]))
    return tuple(events)


def _needs_no_conversion(value: Any) -> bool:
    return (
        type(value) in (Event, tuple)
        and tuple(map(type, value)) == (float, float, str)
        and math.isfinite(value[0] - value[1])
        and len(value[2]) <= MAX_CAPTION_CHARACTERS
    )


def _seconds(time: Any, owner: str) -> float:
    number = time.item() if getattr(time, "ndim", None) == 0 else time
    if isinstance(number, bool) or not isinstance(number, numbers.Real) or not math.isfinite(number):
        raise ValueError(f"{owner} has the time {time!r:.80}, which is not a finite number of seconds.")
    return float(number)


@brief_in_yaml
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
        *paths: Source,
        split: SplitChoice = None,
        id_field: str | None = None,
        caption_field: str | None = None,
        encoding: str | None = None,
    ) -> "EventReferences":
        """Read one annotation from each file of timed events. The options are those of ``References.load``."""
        if not paths:
            raise TypeError("EventReferences.load takes the path of at least one file.")
        wanted = Wanted("references", id_field, caption_field, encoding)
        annotations, durations = events_of_files(read_references(path, wanted, split) for path in paths)
        return cls(*annotations, durations=durations)

    def subset(self, ids: Iterable[str | int]) -> "EventReferences":
        """Return the references of these videos alone, against which no other video counts as missed."""
        if isinstance(ids, str):
            raise TypeError(f"subset takes a list of ids, not the string {ids!r:.80}. Wrap it in a list.")
        videos = dict.fromkeys(map(clip_id, ids))
        unknown = [video for video in videos if video not in self._videos]
        if unknown or not videos:
            found = f"{len(unknown)} are not among them: {some(unknown)}" if unknown else "there are none"
            raise ValueError(f"subset takes a list of ids of these references, but {found}.")
        annotations = zip(*map(self._videos.__getitem__, videos), strict=True)
        durations = {video: self._durations[video] for video in videos if video in self._durations}
        return type(self)(*(dict(zip(videos, events, strict=True)) for events in annotations), durations=durations)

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

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        by_annotation = [dict(zip(self, events, strict=True)) for events in zip(*self._videos.values(), strict=True)]
        saved = as_data("EventReferences", *(by_annotation or [{}]), durations=self._durations)
        return saved if type(self) is EventReferences else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        count = sum(len(events) for video in self._videos.values() for events in video)
        return f"EventReferences({len(self)} videos, {count} events)"


def events_of_files(files: Iterable[Loaded]) -> tuple[list[dict[str, list[Event]]], dict[str, float]]:
    """Return each file's events by video, and the durations that the files give."""
    annotations, durations = [], {}
    for _, path, entries in files:
        events: dict[str, list[Event]] = {}
        for entry in entries:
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
    return annotations, durations
