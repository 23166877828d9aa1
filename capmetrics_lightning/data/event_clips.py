"""Timed events as clips of their own: their ids and their stretch of video.

Pickled ``References`` name this module for ``Segment``, so it cannot move into ``events``.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capmetrics_lightning.data.formats.records import Entry
from capmetrics_lightning.support.ids import look_up
from capmetrics_lightning.support.pickling import as_data


class Segment(NamedTuple):
    """Where an event lies: the id of its video, and seconds within it."""

    video: str
    start: float
    end: float

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("Segment", *self)


def event_clips(entries: Sequence[Entry]) -> tuple[dict[str, list[str]], dict[str, Segment]]:
    """Return the captions and the segment of each clip. Rows with the same times describe one event."""
    captions: dict[str, list[str]] = {}
    names: dict[tuple[Segment, int | None], str] = {}
    counts: Counter[str] = Counter()
    for entry in entries:
        name = entry.clip
        if entry.span is not None:
            event = Segment(entry.clip, *entry.span), entry.position
            if event not in names:
                names[event] = f"{entry.clip}_{counts[entry.clip]}"
                counts[entry.clip] += 1
            name = names[event]
        # An event without a caption still takes its number, or the later ones would get each other's ids.
        if entry.caption is not None:
            captions.setdefault(name, []).append(entry.caption)
    return captions, {name: segment for (segment, _), name in names.items() if name in captions}


def locate_segments(segments: Mapping[str, Segment], videos: Any) -> Any:
    """Turn a folder or mapping of whole videos into a mapping by clip id. A clip that is cut already is preferred."""
    # Importing these loads torch, which reading a file must not.
    from capmetrics_lightning.video.errors import VideoError
    from capmetrics_lightning.video.folder import VideoFolder
    from capmetrics_lightning.video.segment import VideoSegment

    folder = None
    if isinstance(videos, str | os.PathLike) and Path(videos).expanduser().is_dir():
        folder = VideoFolder(Path(videos).expanduser())
    elif not isinstance(videos, Mapping):
        return videos

    def find(key: str, name: str) -> Any:
        return look_up(videos, key) if folder is None else folder.find(key, f"clip {name!r}")

    located = {}
    for name, (video, start, end) in segments.items():
        # A cut clip must have exactly its id, since others may count the events from 1.
        found = find(name, name) if folder is None or folder.has(name) else None
        if found is None or isinstance(found, VideoError):
            found = find(video, name)
            if isinstance(found, str | os.PathLike):
                found = VideoSegment(found, start, end)
            elif not (found is None or isinstance(found, VideoError)):
                raise TypeError(
                    f"Clip {name!r} is a stretch of video {video!r}, which can be cut from a file but not from a "
                    f"{type(found).__name__}. Give the video's path, or an entry for each clip."
                )
        located[name] = found
    return located
