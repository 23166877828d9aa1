"""Frames through decord, for the files that it reads rightly.

decord reports no error when it miscounts frames or seeks to the wrong one, so PyAV's survey decides what it is asked.
"""

from collections import Counter
from typing import Any

import numpy as np

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.pyav_reader import RGBFrame, RGBFrames, decoded_timeline, first_frame
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import Span
from capmetrics_lightning.video.timeline import Survey

_CONTAINERS = frozenset({"mov", "matroska", "avi"})
_CODECS = frozenset({"h264", "hevc", "vp8", "vp9", "mpeg4", "mjpeg"})
_PIXEL_FORMATS = frozenset({"yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"})


class DecordCannot(Unreadable):
    """decord fails on a file, or would give other frames than PyAV."""

    def __init__(self, why: str) -> None:
        super().__init__(f"decord cannot be relied on for it, because {why}; use backend='auto' or 'pyav'")


def read_with_decord(path: str, found: Survey, sampling: Sampling, span: Span) -> RGBFrames:
    """Yield the sampled frames, upright."""
    expected_first = _check_format(path, found)
    timeline = found.timeline if found.is_exact else decoded_timeline(path, found)
    repeats = Counter(timeline.choose(sampling, span).tolist())
    keyframes = set(np.searchsorted(found.timeline.stamps, found.keyframes).tolist())
    decord = import_extra("decord", "video")
    try:
        reader = decord.VideoReader(path, num_threads=1)
        rgb, reached = _as_array(reader.next()), 0
        # Other builds of decord bring other versions of FFmpeg, which may convert colours differently.
        if not np.array_equal(rgb, expected_first):
            raise DecordCannot("its first frame differs from PyAV's")
        if found.is_plain and len(reader) != len(timeline.stamps):
            raise DecordCannot("it miscounts the frames")
        for position, times in repeats.items():
            if found.is_plain and position > reached:
                if position == reached + 1 and position in keyframes:
                    reader.seek(0)  # drops the frames that decord has decoded ahead
                reader.seek_accurate(position)
                reached = position - 1
            for _ in range(position - reached):
                rgb = _as_array(reader.next())
            reached = position
            yield from [rgb] * times
    except (decord.DECORDError, RuntimeError, AssertionError, StopIteration) as error:
        raise DecordCannot(f"it fails with {str(error).strip()[-120:]!r}") from None
    finally:
        # A traceback would keep the reader and its thread alive, and they hang in a forked child.
        reader = None


def _check_format(path: str, found: Survey) -> RGBFrame:
    """Refuse what decord is not known to read as PyAV does, and return the first frame."""
    if found.container not in _CONTAINERS or found.codec not in _CODECS or found.pixel_format not in _PIXEL_FORMATS:
        raise DecordCannot(f"it is {found.codec} ({found.pixel_format}) in {found.container}")
    if found.size[0] % 2 or found.size[1] % 2:
        raise DecordCannot("its width or height is odd")
    if not found.is_alone:
        raise DecordCannot("it has several video streams")
    first = first_frame(path)
    if first.is_interlaced:
        raise DecordCannot("it is interlaced")
    if first.is_mirrored or (first.is_turned and found.container != "mov"):
        raise DecordCannot("it is mirrored, or rotated outside an MP4")
    return first.rgb


def _as_array(frame: Any) -> RGBFrame:
    # Any other package may have switched decord's return type to torch with set_bridge.
    rgb: RGBFrame = frame.asnumpy() if hasattr(frame, "asnumpy") else np.array(frame.numpy())
    return rgb
