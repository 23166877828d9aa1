"""The inputs of a metric over timed events, checked and in one form."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from capmetrics_lightning.data.batch import Batch, as_list, check_ids, find_references
from capmetrics_lightning.data.events import Event, EventReferences, check_events, is_event
from capmetrics_lightning.data.limits import check_reference_count
from capmetrics_lightning.data.references import ClipReferences, References, clip_references
from capmetrics_lightning.data.timed_text.finding import SECONDS, Unit
from capmetrics_lightning.support.ids import check_length, sample_name

Events = tuple[Event, ...]

# The annotations of each living EventReferences as text, made once for all metrics and epochs.
_spelled_out: dict[int, dict[str, ClipReferences]] = {}


@dataclass(frozen=True)
class TimedVideo:
    """One sample.

    Attributes:
        predicted: The predicted events, in their given order.
        annotations: The events of each annotation that has the video.
        duration: In seconds; infinite where it is not known.
        marks: What was unusual about the text that the events were read from.
        unparsed: That text, if it had none.
    """

    predicted: Events
    annotations: tuple[Events, ...]
    duration: float = math.inf
    marks: int = 0
    unparsed: str = ""


# Gives a video, which is named in errors by the last argument, the events of a text.
TextReader = Callable[[str, TimedVideo, str], TimedVideo]


@dataclass(frozen=True)
class EventBatch(Batch):
    """``captions`` and ``references`` spell out the events of ``timed``, so that they tell any two samples apart."""

    timed: list[TimedVideo] = field(default_factory=list)


def check_event_batch(
    preds: Any, target: Any, ids: Any, *, metric: str, takes_paragraphs: bool, read: TextReader
) -> EventBatch:
    """Return the batch, or raise an error that names the first bad sample."""
    names, given = None if ids is None else check_ids(ids), as_list(preds, "preds", "text or list of events")
    predicted = check_predicted_events([() if isinstance(row, str) else row for row in given], names, metric)
    rows = _rows(target, predicted, names, metric)
    durations = target.durations if isinstance(target, EventReferences) else {}
    timed, references = [], []
    for position, (events, row) in enumerate(zip(predicted, rows, strict=True)):
        owner = sample_name(position, names)
        if isinstance(target, EventReferences) and names:
            annotations = tuple(filter(None, row))
            references.append(_as_text(target, names[position]))
        elif not are_texts(row):
            annotations = check_annotations(row, owner)
            references.append(ClipReferences(map(spelled_out, annotations)))
        elif takes_paragraphs:
            references.append(clip_references(row, owner))
            annotations = tuple((Event(0.0, 0.0, paragraph),) for paragraph in references[-1])
        else:
            raise TypeError(
                f"{metric} needs references with times, but those of {owner} are plain captions. Pass lists of "
                "Event(start, end, caption), or read the files with EventReferences.load."
            )
        video = TimedVideo(events, annotations, durations.get(names[position], math.inf) if names else math.inf)
        timed.append(read(given[position], video, owner) if isinstance(given[position], str) else video)
    return EventBatch([spelled_out(video.predicted) for video in timed], names, references, timed=timed)


def duration_for(references: EventReferences | None, video: str, unit: Unit) -> float | None:
    """Return a video's length, if it is known."""
    duration = None if references is None else references.durations.get(video)
    return require_duration(duration, f"video {video!r}", unit)


def require_duration(duration: float | None, owner: str, unit: Unit) -> float | None:
    """Raise if bins lack the duration. That must not wait for the first text that has times."""
    is_known = duration is not None and 0 < duration < math.inf
    if unit != SECONDS and not is_known:
        raise ValueError(
            f"Times in bins need the duration of {owner}, which the references do not give. Add the field 'duration' "
            "to their file, or pass EventReferences(events, durations=...)."
        )
    return duration if is_known else None


def check_predicted_events(preds: Any, ids: list[str] | None, user: str) -> list[Events]:
    """Return the events of each sample. ``user`` names in errors who needs them."""
    rows = as_list(preds, "preds", "list of events")
    if ids is not None:
        check_length(len(ids), "ids", rows, None)
    for position, row in enumerate(rows):
        if isinstance(row, str) or is_event(row):
            remedy = "Read a text with parse_events." if isinstance(row, str) else "Wrap it in a list."
            raise TypeError(
                f"{user} takes a list of Event(start, end, caption) for each video, but {sample_name(position, ids)} "
                f"is {row!r:.80}. {remedy}"
            )
    return [check_events(row, sample_name(position, ids)) for position, row in enumerate(rows)]


def are_texts(references: Any) -> bool:
    """Tell the references of a video that are plain text from those that are events."""
    return isinstance(references, Sequence) and len(references) > 0 and isinstance(references[0], str)


def spelled_out(events: Sequence[Event]) -> str:
    """Return the events as text, with exact times. The fingerprints in saved reports depend on this form."""
    return "\n".join(f"{start!r} {end!r} {caption}" for start, end, caption in events)


def readable(events: Sequence[Event]) -> str:
    """Return the events as people read them, one a line."""
    return "\n".join(f"[{start:.2f} to {end:.2f}] {' '.join(caption.split())}" for start, end, caption in events)


def readable_references(references: Any) -> list[str]:
    """Return one text for each reference or annotation of a sample that a metric has accepted."""
    return (
        list(map(str, references)) if are_texts(references) else list(map(readable, check_annotations(references, "")))
    )


def reference_digest(references: References | EventReferences, name: str) -> int:
    """Return the number that stands for the references of one id in a signature."""
    return (references[name] if isinstance(references, References) else _as_text(references, name)).digest


def _as_text(references: EventReferences, video: str) -> ClipReferences:
    if id(references) not in _spelled_out:
        weakref.finalize(references, _spelled_out.pop, id(references))
    known = _spelled_out.setdefault(id(references), {})
    if video not in known:
        known[video] = ClipReferences(map(spelled_out, filter(None, references[video])))
    return known[video]


def _rows(target: Any, predicted: list[Events], ids: list[str] | None, metric: str) -> list[Any]:
    if target is None:
        first = f"; {sample_name(0, ids)} has none" if predicted else ""
        raise ValueError(f"{metric} needs references{first}. Pass a list of events a sample, or an EventReferences.")
    if not isinstance(target, Mapping):
        rows = as_list(target, "target", "list of events")
        check_length(len(rows), "target", predicted, ids)
        return rows
    refuse_event_clips(target, metric)
    return find_references(target, ids)


def refuse_event_clips(references: Any, metric: str) -> None:
    """Catch a file of events that was read with ``References.load``."""
    if isinstance(references, References) and references.segments:
        raise TypeError(
            f"{metric} scores whole videos, but References.load has made a clip of each event. Read the file with "
            "EventReferences.load."
        )


def check_annotations(row: Any, owner: str) -> tuple[Events, ...]:
    """A sample's references are the events of one annotation, or a list of such lists."""
    if isinstance(row, Event):
        # Default collation leaves one such tuple of columns for each position, and its error says so.
        check_events([row], f"the references of {owner}")
        raise TypeError(f"The references of {owner} are the bare event {row!r:.80}. Wrap it in a list.")
    is_nested = isinstance(row, list | tuple) and len(row) > 0 and not is_event(row[0])
    checked = [check_events(events, f"the references of {owner}") for events in (row if is_nested else [row])]
    if not any(checked):
        raise ValueError(f"There are no references for {owner}. Give it at least one event, or leave it out.")
    check_reference_count(max(checked, key=len), owner)
    return tuple(filter(None, checked))
