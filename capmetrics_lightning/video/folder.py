"""Finds clips by id in a folder."""

import os
import re
import time
from functools import cached_property
from itertools import islice
from pathlib import Path

from capmetrics_lightning.support.id_spellings import padded_number, stem, unpadded
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.warning_types import InputWarning, warn, warns_once
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.images import IMAGE_SUFFIXES

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "3g2 3gp asf avi flv gif m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m".split()  # noqa: SIM905
)
_MEDIA_SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
# A folder changed this recently could change again without a new modification time.
_SETTLED_NS = 3 * 10**9


class _Listing:
    """The entries of a folder by the ids that they may have."""

    def __init__(self, folder: Path) -> None:
        self.exact: dict[str, list[str]] = {}
        with os.scandir(folder) as entries:
            for entry in entries:
                name, dot, suffix = entry.name.rpartition(".")
                if name and dot + suffix.lower() in _MEDIA_SUFFIXES:
                    # Some data sets, such as Flickr30k, use the whole file name as the id.
                    clip_ids = [name, entry.name]
                else:
                    clip_ids = [entry.name] if entry.is_dir() else []
                for clip_id in clip_ids:
                    self.exact.setdefault(clip_id, []).append(entry.name)

    @cached_property
    def _loose(self) -> dict[str | None, list[str]]:
        loose: dict[str | None, list[str]] = {}
        for name in dict.fromkeys(name for names in self.exact.values() for name in names):
            for spelling in {unpadded(name), padded_number(name)} - {None}:
                loose.setdefault(spelling, []).append(name)
        return loose

    def alike(self, clip_id: str) -> list[str]:
        """Return the entries that differ from an id by no more than a folder, an extension or zero padding."""
        last = re.split(r"[\\/]", clip_id)[-1]
        found = self.exact.get(last) or self.exact.get(stem(last)) or self._loose.get(unpadded(last))
        numbered = self._loose.get(padded_number(last), [])
        return found or [name for name in numbered if stem(name).isdecimal()]


class VideoFolder:
    """The videos, images and sub-folders of frames in a folder.

    Ids are compared with listings and never joined to a path, so none can lead outside the folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        real = path.resolve()
        changed = real.stat().st_mtime_ns
        is_settled = time.time_ns() - changed > _SETTLED_NS
        self._listing = _remembered_listing(real, changed) if is_settled else _Listing(real)
        self._owners: dict[str, str] = {}
        self._below: dict[str, VideoFolder] = {}

    def has(self, clip_id: str) -> bool:
        """Tell whether an entry has exactly this id."""
        return clip_id in self._listing.exact

    @warns_once
    def find(self, clip_id: str, name: str) -> Path | VideoError:
        """Return the one entry that has this id, or else one whose name is spelled a little differently."""
        *folders, last = re.split(r"[\\/]", clip_id)
        for depth, folder in enumerate(() if self.has(clip_id) else folders, 1):
            if folder in self._listing.exact.get(folder, ()) and (self._path / folder).is_dir():
                if folder not in self._below:
                    self._below[folder] = VideoFolder(self._path / folder)
                return self._below[folder].find("/".join([*folders[depth:], last]), name)
        entries = self._listing.exact.get(clip_id) or self._listing.alike(clip_id)
        if len(entries) > 1:
            raise ValueError(
                f"The folder '{self._path}' has several videos for {name}: {some(sorted(entries))}. "
                "Keep one of them, or pass a mapping from id to path."
            )
        if entries:
            self._claim(entries[0], clip_id)
            return self._path / entries[0]
        examples = some([entries[0] for entries in islice(self._listing.exact.values(), 1)])
        held = f"it holds names such as {examples}" if examples else "it holds none at all"
        return VideoError(
            f"the folder has no video, image or sub-folder named {clip_id!r}; {held}", str(self._path), name
        )

    def _claim(self, entry: str, clip_id: str) -> None:
        """A name that is only alike must stand for one id, and the user is told of it."""
        owner = self._owners.setdefault(entry, clip_id)
        if owner != clip_id and not (self.has(owner) and self.has(clip_id)):
            raise ValueError(
                f"In the folder '{self._path}', {entry!r} could be the video of {owner!r} or of {clip_id!r}. Pass a "
                "mapping from id to path."
            )
        if not self.has(clip_id):
            warn(
                InputWarning,
                f"Ids are spelled differently from the names in '{self._path}', and were matched one to one, such as "
                f"{clip_id!r} with {entry!r}.",
                topic=f"spelling in {self._path}",
            )


def media_in(folder: Path) -> list[Path]:
    """Return the videos, images and sub-folders that are not hidden."""
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [path for path in visible if path.is_dir() or path.suffix.lower() in _MEDIA_SUFFIXES]


@remembered(8)
def _remembered_listing(folder: Path, changed: int) -> _Listing:
    return _Listing(folder)
