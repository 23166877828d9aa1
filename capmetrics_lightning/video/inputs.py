"""Turns every form of ``videos=`` into one checked object a sample."""

import os
import re
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.support.ids import check_length, look_up, sample_name
from capmetrics_lightning.video.arrays import check_array, check_values
from capmetrics_lightning.video.clips import Clip, Embeddings, FileClip, FramesClip, ImageFilesClip
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.folder import VideoFolder
from capmetrics_lightning.video.images import IMAGE_SUFFIXES, frame_files, image_pixels, is_pil_image
from capmetrics_lightning.video.segment import WHOLE, Span, VideoSegment, check_span

Video = Clip | Embeddings | VideoError

_FORMS = "a path, a VideoSegment, a PIL image, uint8 frames or float embeddings"


def check_videos(videos: Any, ids: Sequence[str] | None, count: int) -> list[Video]:
    """Return the video of each of ``count`` samples; a ``VideoError`` stands in for one that is missing.

    Args:
        videos: One entry a sample in a list or along a tensor's first axis, or a folder or mapping to look ids up in.
        ids: The samples' checked ids, or None.
        count: The number of captions.
    """
    if count == 0 and not isinstance(videos, list | tuple):
        return []
    names = [sample_name(position, ids) for position in range(count)]
    if videos is None:
        raise ValueError(
            f"This metric needs videos, and {names[0]} has none. Pass videos= with one entry a sample ({_FORMS}), "
            "or a folder or mapping in which ids are looked up."
        )
    if isinstance(videos, str | os.PathLike):
        entries = _found_in_folder(Path(videos).expanduser(), ids, names)
    elif isinstance(videos, Mapping):
        entries = [look_up(videos, clip_id) for clip_id in _required(ids, "a mapping")]
    else:
        entries = video_entries(videos)
        check_length(len(entries), "videos", names, None if ids is None else list(ids), _batch_hint(videos))
    return _checked(entries, names)


def check_video(video: Any, name: str | None = None) -> Video:
    """Return one sample's video, or the ``VideoError`` that says that it is missing. ``name`` is for messages."""
    return _checked([video], [name])[0]


def _checked(entries: list[Any], names: Sequence[str | None]) -> list[Video]:
    videos = list(map(_as_video, entries, names))
    check_values([video for video, entry in zip(videos, entries, strict=True) if video is not entry])
    return videos


def _as_video(video: Any, name: str | None) -> Video:
    owner = name or "this call"
    if isinstance(video, Clip | Embeddings | VideoError):
        return video
    if video is None:
        return VideoError("there is no entry for it in videos", None, name)
    if isinstance(video, str | os.PathLike):
        return _from_path(os.fsdecode(video), WHOLE, name)
    if _is_segment(video):
        return _from_path(os.fsdecode(video[0]), check_span(video[1], video[2], owner), name)
    if isinstance(video, Tensor | np.ndarray):
        return check_array(video, name)
    if is_pil_image(video):
        return _from_images([video], name, is_still=True)
    if isinstance(video, list) and video and all(map(is_pil_image, video)):
        return _from_images(video, name, is_still=False)
    raise TypeError(
        f"The video of {owner} must be {_FORMS}, not {video!r:.80}. Stack separate frames into one tensor or array."
    )


def _required(ids: Sequence[str] | None, form: str) -> Sequence[str]:
    if ids is None:
        raise ValueError(
            f"Videos given as {form} are looked up by id, but sample 0 has none. Pass ids=, or a list with one "
            "video a sample."
        )
    return ids


def _found_in_folder(path: Path, ids: Sequence[str] | None, names: list[str]) -> list[Any]:
    # Not a VideoError: with skipping on, a mistyped folder would skip every sample.
    if not path.is_dir():
        raise ValueError(
            f"videos is the single path '{path}', which is not a folder in which {names[0]} could be looked up. "
            "Pass an existing folder, or a list with one video a sample."
        )
    folder = VideoFolder(path)
    return [folder.find(clip_id, name) for clip_id, name in zip(_required(ids, "a folder"), names, strict=True)]


def video_entries(videos: Any) -> list[Any]:
    """Return a list, an array or a collated segment as one unchecked entry a sample."""
    if isinstance(videos, VideoSegment) and not _is_segment(videos):
        # PyTorch's default collation turns a list of segments into one segment of lists.
        columns: list[Any] = list(videos)
        return [VideoSegment(*fields) for fields in zip(*columns, strict=True)]
    is_array = isinstance(videos, Tensor | np.ndarray) and videos.ndim > 0
    if is_array or (isinstance(videos, Sequence) and not isinstance(videos, bytes) and not _is_segment(videos)):
        return list(videos)
    raise TypeError(
        f"videos must be a list with one video a sample, a folder or a mapping by id, not {videos!r:.80}. "
        "For a single sample, wrap it in a list."
    )


def _batch_hint(videos: Any) -> str:
    if not isinstance(videos, Tensor | np.ndarray):
        return ""
    return f"The first axis of shape {list(videos.shape)} counts samples; wrap a single video in a list."


def _is_segment(value: Any) -> bool:
    if not (isinstance(value, tuple | list) and len(value) == 3 and isinstance(value[0], str | os.PathLike)):
        return False
    return isinstance(value, VideoSegment) or all(isinstance(time, int | float | np.number) for time in value[1:])


def _from_path(path: str, span: Span, name: str | None) -> Clip | VideoError:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path):
        return VideoError("only local files are read; download it first", path, name)
    if not path or "\0" in path:
        return VideoError("that is not a path", path, name)
    try:
        real = Path(path).expanduser().resolve(strict=True)
        mode = real.stat().st_mode
        is_image = stat.S_ISREG(mode) and Path(path).suffix.lower() in IMAGE_SUFFIXES
        if is_image or stat.S_ISDIR(mode):
            if span != WHOLE:
                raise ValueError(
                    f"The segment of {name or 'this call'} is in '{path}', whose images have no times. "
                    "Pass the video file, or only the frames of the segment."
                )
            files = [real] if is_image else frame_files(real)
            if not files:
                return VideoError("the folder holds no images", path, name)
            return ImageFilesClip(name, path, files, is_still=is_image)
        if not stat.S_ISREG(mode):
            return VideoError("it is not a regular file", path, name)
        return FileClip(name, path, real, span)
    except FileNotFoundError:
        return VideoError("there is no such file or folder", path, name)
    except (OSError, RuntimeError) as error:  # a loop of links is a RuntimeError before Python 3.13
        return VideoError(str(error), path, name)


def _from_images(images: list[Any], name: str | None, *, is_still: bool) -> Clip | VideoError:
    try:
        frames = [image_pixels(image) for image in images]
    except OSError as error:  # Pillow reads the file only now
        return VideoError(f"the image is damaged ({error})", getattr(images[0], "filename", None) or None, name)
    except ValueError as error:
        raise ValueError(f"The image of {name or 'this call'} cannot be used: {error}.") from error
    if len({rgb.shape for rgb in frames}) > 1:
        raise ValueError(f"The frames of {name or 'this call'} differ in size. Resize them to one size.")
    return FramesClip(name, torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2), is_still=is_still)
