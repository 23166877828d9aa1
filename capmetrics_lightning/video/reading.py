"""Frames in one tensor."""

import math
import os
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.video.clips import Clip, Embeddings
from capmetrics_lightning.video.decoding import Backend, check_backend
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import check_video
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import VideoSegment


class _DefaultCount(int):
    """Lets ``fps`` and ``middle`` replace the default count, while a count that was asked for conflicts with them."""


_EIGHT = _DefaultCount(8)


def read_frames(
    path: str | os.PathLike[str] | VideoSegment,
    num_frames: int | None = _EIGHT,
    *,
    fps: float | None = None,
    middle: bool = False,
    start: float | None = None,
    end: float | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Return frames of a video as upright RGB, uint8 ``[T, 3, H, W]``.

    Args:
        path: A local video file, a ``VideoSegment``, a folder of frames, or an image, which gives one frame.
        num_frames: How many to take, at the floor of ``numpy.linspace(0, N - 1, num_frames)`` among the N frames that
            decode (within the segment, if any). Frames repeat if N is less. None takes every frame.
        fps: Instead, take the frame on screen every ``1 / fps`` seconds.
        middle: Instead, take frame ``N // 2`` alone.
        start: Leave out frames that appear before this many seconds.
        end: Leave out frames that appear at this many seconds or later.
        backend: ``"pyav"``, ``"decord"``, or ``"auto"`` for the faster, which is PyAV. All give the same frames.

    Raises:
        VideoError: If the file is missing, empty, truncated or damaged, or has no video.
    """
    check_backend(backend)
    if num_frames is _EIGHT and (fps is not None or middle):
        num_frames = None
    sampling = Sampling(num_frames=num_frames, fps=fps, middle=middle)
    if start is not None or end is not None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"start and end go with a path, not with {path!r:.120}. Give the times in one place.")
        path = VideoSegment(path, 0.0 if start is None else start, math.inf if end is None else end)
    clip = clip_with_pixels(path)
    chunks = list(clip.chunks(sampling, backend=backend))
    if len({chunk.shape[1:] for chunk in chunks}) > 1:
        raise VideoError("its frames differ in size, so they do not fit in one tensor", clip.path, clip.name)
    return (chunks[0] if len(chunks) == 1 else torch.cat(chunks)).cpu()


def clip_with_pixels(video: Any) -> Clip:
    """Return the clip for any form of one video, or raise if it is missing or has no pixels."""
    checked = check_video(video)
    if isinstance(checked, VideoError):
        raise checked
    if isinstance(checked, Embeddings):
        raise ValueError("Embeddings have no pixels. Pass the video's path or its uint8 frames.")
    return checked
