"""The references of whole videos, from whatever form users give them in."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from capmetrics_lightning.data.events import EventReferences, events_of_files, is_event
from capmetrics_lightning.data.events.batch import are_texts, check_annotations
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import Loaded, is_source, read_references
from capmetrics_lightning.data.references import References, as_references
from capmetrics_lightning.support.storage import PathLike

AnyReferences = References | EventReferences

_URL = re.compile(r"\w+://\S+")


def are_paths(value: Any) -> bool:
    """Tell a list of files from a list of references a sample."""
    if not (isinstance(value, list | tuple) and all(isinstance(item, str | os.PathLike) for item in value)):
        return False
    # Strings of which none names a file are more likely references that lack their lists.
    return any(not isinstance(item, str) or _URL.fullmatch(item) or os.path.exists(item) for item in value)  # noqa: PTH110


def holds_events(references: Any) -> bool:
    """Tell whether references, by id or in a list, are timed events."""
    if isinstance(references, References | EventReferences):
        return isinstance(references, EventReferences)
    rows = references.values() if isinstance(references, Mapping) else references
    first = next(iter(rows), None) if isinstance(references, Mapping | list | tuple) else None
    if not isinstance(first, list | tuple):
        return False
    return any(is_event(item) or (isinstance(item, list | tuple) and any(map(is_event, item))) for item in first)


def as_any_references(references: Mapping[Any, Any] | PathLike) -> AnyReferences:
    """Check a mapping of captions or of events, without copying one that is checked already."""
    if isinstance(references, EventReferences):
        return references
    if not (isinstance(references, Mapping) and holds_events(references)):
        return as_references(references)
    for video, row in references.items():
        if are_texts(row):
            raise TypeError(f"The references of video {video!r} have no times, and others have. Give them to all.")
    by_video = [check_annotations(row, f"video {video!r}") for video, row in references.items()]
    annotations = zip_longest(*by_video, fillvalue=())
    return EventReferences(*(dict(zip(references, events, strict=True)) for events in annotations))


def video_references_of(files: Sequence[Loaded]) -> AnyReferences:
    """Take one annotation from each file: timed events, or else paragraphs, as files without times hold them."""
    if any(entry.span for file in files for entry in file.entries):
        annotations, durations = events_of_files(files)
        return EventReferences(*annotations, durations=durations)
    paragraphs: dict[str, list[str]] = {}
    for file in files:
        for entry in file.entries:
            if entry.caption is not None:
                paragraphs.setdefault(entry.clip, []).append(entry.caption)
    return References(paragraphs)


def as_video_references(references: Any) -> AnyReferences:
    """Return a mapping, a file or a list of files as the references of whole videos."""
    if isinstance(references, Mapping):
        return as_any_references(references)
    try:
        sources = [references] if is_source(references) else references
        return video_references_of([read_references(source, Wanted("references"), None) for source in sources])
    except ValueError as error:
        raise ValueError(str(error).replace("Python, References.load(", "Python, EventReferences.load(")) from None


def only(references: AnyReferences, videos: Sequence[str]) -> AnyReferences:
    """Return the references of these videos."""
    if isinstance(references, EventReferences):
        return references.subset(videos)
    return References({video: references[video] for video in videos})
