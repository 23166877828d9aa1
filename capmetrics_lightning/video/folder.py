"""Finds clips by id in a folder."""

import os
import time
from functools import lru_cache
from itertools import islice
from pathlib import Path

from capmetrics_lightning.support.ids import some
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.images import IMAGE_SUFFIXES

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "3g2 3gp asf avi flv gif m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m".split()  # noqa: SIM905
)
_MEDIA_SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
# A folder changed this recently could change again without a new modification time.
_SETTLED_NS = 3 * 10**9

Listing = dict[str, list[str]]


class VideoFolder:
    """The videos, images and sub-folders of frames in a folder.

    Ids are compared with the listing and never joined to a path, so none can lead outside the folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        real = path.resolve()
        changed = real.stat().st_mtime_ns
        is_settled = time.time_ns() - changed > _SETTLED_NS
        self._listing = _remembered_listing(real, changed) if is_settled else _listing(real)

    def find(self, clip_id: str, name: str) -> Path | VideoError:
        """Return the one entry that has this id."""
        entries = self._listing.get(clip_id, [])
        if len(entries) > 1:
            raise ValueError(
                f"The folder '{self._path}' has several videos for {name}: {some(sorted(entries))}. "
                "Keep one of them, or pass a mapping from id to path."
            )
        if entries:
            return self._path / entries[0]
        examples = some([entries[0] for entries in islice(self._listing.values(), 1)])
        held = f"it holds names such as {examples}" if examples else "it holds none at all"
        return VideoError(
            f"the folder has no video, image or sub-folder named {clip_id!r}; {held}", str(self._path), name
        )


def _listing(folder: Path) -> Listing:
    listing: Listing = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            stem, dot, suffix = entry.name.rpartition(".")
            if stem and dot + suffix.lower() in _MEDIA_SUFFIXES:
                # Some data sets, such as Flickr30k, use the whole file name as the id.
                clip_ids = [stem, entry.name]
            else:
                clip_ids = [entry.name] if entry.is_dir() else []
            for clip_id in clip_ids:
                listing.setdefault(clip_id, []).append(entry.name)
    return listing


@lru_cache(maxsize=8)
def _remembered_listing(folder: Path, changed: int) -> Listing:
    return _listing(folder)
