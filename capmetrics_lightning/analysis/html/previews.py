"""A bounded number of animated previews, as data URLs."""

import base64
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.video.clips import Clip
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.preview import preview_gif

_LOOKED_UP_AT_ONCE = 256


def make_previews(videos: Any, ids: list[str], limit: int) -> tuple[dict[str, str], list[str]]:
    """Return previews of the first clips that have a video, and notes on what went wrong."""
    if videos is None or not limit:
        return {}, []
    if not isinstance(videos, str | os.PathLike | Mapping):
        raise TypeError(f"videos must be a folder or a mapping from id to video, not {type(videos).__name__}.")
    images, unreadable = {}, []
    for name, clip in islice(_with_pixels(videos, ids), limit):
        try:
            images[name] = f"data:image/gif;base64,{base64.b64encode(preview_gif(clip, max_side=192)).decode()}"
        except VideoError:
            unreadable.append(name)
    if unreadable:
        note = f"{len(unreadable)} videos could not be read and have no preview: {some(unreadable)}."
    elif not images:
        note = f"There are no previews, since videos has frames for none of the clips, such as {some(ids, 3)}."
    else:
        return images, []
    warn(InputWarning, note)
    return images, [note]


def _with_pixels(videos: Any, ids: list[str]) -> Iterator[tuple[str, Clip]]:
    for start in range(0, len(ids), _LOOKED_UP_AT_ONCE):
        names = ids[start : start + _LOOKED_UP_AT_ONCE]
        for name, video in zip(names, check_videos(videos, names, len(names)), strict=True):
            if isinstance(video, Clip):
                yield name, video
