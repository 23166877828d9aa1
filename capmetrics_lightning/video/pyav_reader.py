"""Frames through PyAV. Only those that are wanted are converted to RGB."""

from array import array
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.container import open_video
from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.sampling import Positions, Sampling
from capmetrics_lightning.video.segment import WHOLE, Span
from capmetrics_lightning.video.timeline import NO_STAMP, Survey, Timeline

RGBFrame = NDArray[np.uint8]
"""RGB, ``[H, W, 3]``."""

RGBFrames = Generator[RGBFrame, None, None]

# How much may be held back while the frames of a file are still being counted.
_HELD_PIXELS = 64_000_000


def read_with_pyav(path: str, found: Survey, sampling: Sampling, span: Span) -> RGBFrames:
    """Yield the sampled frames, upright."""
    if sampling == Sampling() and span == WHOLE:
        return _read_all(path)
    if found.is_exact:
        return _read_by_stamp(path, found, found.timeline.choose(sampling, span))
    return _read_by_counting(path, found, sampling, span)


def decoded_timeline(path: str, found: Survey, keep: dict[int, Any] | None = None) -> Timeline:
    """Decode the whole file to learn its frames, and fill ``keep`` with those whose positions are its keys."""
    stamps = array("q")
    with open_video(path) as stream:
        for position, frame in enumerate(_decode(stream)):
            stamps.append(NO_STAMP if frame.pts is None else frame.pts)
            if keep is not None and position in keep:
                keep[position] = frame
    return replace(found.timeline, stamps=np.array(stamps, dtype=np.int64))


@dataclass(frozen=True)
class FirstFrame:
    """A file's first picture, and what had to be done to show it."""

    rgb: RGBFrame
    is_interlaced: bool
    is_turned: bool
    is_mirrored: bool


def first_frame(path: str) -> FirstFrame:
    """Decode the first frame alone."""
    with open_video(path) as stream:
        for frame in _decode(stream):
            a, b, c, d = _display_matrix(frame)
            is_turned = min(a, d) <= 0 or b != 0
            return FirstFrame(_Converter()(frame), bool(frame.interlaced_frame), is_turned, a * d < b * c)
    raise Unreadable("none of its frames can be decoded")


def _read_all(path: str) -> RGBFrames:
    convert, is_empty = _Converter(), True
    with open_video(path) as stream:
        for frame in _decode(stream):
            is_empty = False
            yield convert(frame)
    if is_empty:
        raise Unreadable("none of its frames can be decoded")


def _read_by_stamp(path: str, found: Survey, positions: Positions) -> RGBFrames:
    """Jump to the keyframe before each wanted frame, and pass over frames on which no other depends."""
    convert, delivered = _Converter(), 0
    repeats = Counter(found.timeline.stamps[positions].tolist())
    with open_video(path) as stream:
        frames, reached = _decode(stream, repeats), int(found.keyframes[0])
        for stamp, times in repeats.items():
            keyframe = int(found.keyframes[np.searchsorted(found.keyframes, stamp, side="right") - 1])
            if keyframe > reached:
                stream.container.seek(keyframe, stream=stream)
                frames = _decode(stream, repeats)
            frame = next((frame for frame in frames if frame.pts is None or frame.pts >= stamp), None)
            if frame is None or frame.pts != stamp:
                break
            reached = stamp
            yield from [convert(frame)] * times
            delivered += times
    if delivered < len(positions):
        # Some files mark frames as keyframes at which decoding cannot start. That is harmless if all frames decode.
        if not np.array_equal(decoded_timeline(path, found).stamps, found.timeline.stamps):
            raise Unreadable("it is damaged: some of the frames that it lists cannot be decoded")
        yield from _read_by_position(path, positions[delivered:])


def _read_by_counting(path: str, found: Survey, sampling: Sampling, span: Span) -> RGBFrames:
    """Keep the frames that the packets predict while counting, so that a second pass is needed only if they lied."""
    try:
        predicted = set(found.timeline.choose(sampling, span).tolist())
    except Unreadable:
        predicted = set()
    fits = len(predicted) * found.size[0] * found.size[1] <= _HELD_PIXELS
    kept: dict[int, Any] = dict.fromkeys(predicted if fits else ())
    positions = decoded_timeline(path, found, kept).choose(sampling, span)
    if all(position in kept for position in positions.tolist()):
        convert = _Converter()
        yield from (convert(kept[position]) for position in positions.tolist())
    else:
        kept.clear()
        yield from _read_by_position(path, positions)


def _read_by_position(path: str, positions: Positions) -> RGBFrames:
    convert, repeats = _Converter(), Counter(positions.tolist())
    with open_video(path) as stream:
        for position, frame in enumerate(_decode(stream)):
            if position in repeats:
                yield from [convert(frame)] * repeats.pop(position)
            if not repeats:
                return
    raise Unreadable("the file changed while it was being read")


def _decode(stream: Any, wanted_stamps: Counter[int] | None = None) -> Iterator[Any]:
    context = stream.codec_context
    # In HEVC, frames of a higher temporal layer may depend on a "non-reference" frame.
    may_skip = wanted_stamps is not None and context.name == "h264"
    for packet in stream.container.demux(stream):
        if may_skip:
            context.skip_frame = "DEFAULT" if packet.pts in (wanted_stamps or ()) else "NONREF"
        for frame in packet.decode():
            if frame.is_corrupt:
                raise Unreadable("it is damaged: a frame decodes with errors")
            yield frame


def _display_matrix(frame: Any) -> tuple[int, int, int, int]:
    """Return a, b, c and d, by which a stored pixel (x, y) is shown at (a x + c y, b x + d y)."""
    # frame.side_data would tie the frame into a reference cycle, which keeps its pixels until a garbage collection.
    matrix = import_extra("av.sidedata.sidedata", "video").SideDataContainer(frame).get("DISPLAYMATRIX")
    if matrix is None:
        return 1, 0, 0, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), dtype=np.int32)[:5].tolist()
    return a, b, c, d


class _Converter:
    """Turns decoded frames into upright RGB, with one scaler for all of them."""

    def __init__(self) -> None:
        self._reformatter = import_extra("av.video.reformatter", "video").VideoReformatter()

    def __call__(self, frame: Any) -> RGBFrame:
        rgb: RGBFrame = self._reformatter.reformat(frame, format="rgb24").to_ndarray()
        a, b, c, d = _display_matrix(frame)
        if abs(b) > abs(a):
            rgb, a, d = rgb.swapaxes(0, 1), c, b
        return rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
