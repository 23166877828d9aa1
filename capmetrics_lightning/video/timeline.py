"""When each frame of a file appears, found from its packets without decoding them."""

from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.video.bitstream import BitstreamCheck
from capmetrics_lightning.video.container import open_video
from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.sampling import Positions, Sampling
from capmetrics_lightning.video.segment import Span
from capmetrics_lightning.video.truncation import declared_size

NO_STAMP = np.iinfo(np.int64).min

# In these, a packet holds exactly one shown frame and carries its time. AVI stores no such times, MPEG-4 part 2 and
# VP8 have packets that show nothing, and transport streams may split a frame into two fields.
_INDEXED_FORMATS = frozenset({"mov", "matroska"})
_ONE_FRAME_CODECS = frozenset({"h264", "hevc", "vp9", "av1"})


@dataclass(frozen=True)
class Timeline:
    """The frames of a file in the order shown.

    Attributes:
        stamps: When each appears, in ticks; ``NO_STAMP`` where the file does not say.
        tick: A tick in seconds.
        period: How long the last frame is shown, in seconds; also the spacing of frames that have no stamps.
    """

    stamps: NDArray[np.int64]
    tick: float
    period: float

    def times(self) -> NDArray[np.float64]:
        """Return when each frame appears, in seconds since the first."""
        if len(self.stamps) == 0:
            raise Unreadable("none of its frames can be decoded")
        if (self.stamps == NO_STAMP).any():
            return np.arange(len(self.stamps), dtype=np.float64) * self.period
        # AVI stamps frames in the order stored, which with B-frames is not the order shown.
        return np.asarray((np.sort(self.stamps) - self.stamps.min()) * self.tick, np.float64)

    def choose(self, sampling: Sampling, span: Span) -> Positions:
        """Return the positions of the sampled frames."""
        times = self.times()
        return sampling.timed_positions(times, float(times[-1]) + self.period, span)


@dataclass(frozen=True)
class Survey:
    """What the packets of a file tell.

    Attributes:
        timeline: One frame for each packet that is meant to be shown.
        keyframes: The stamps at which decoding can start, ascending.
        is_exact: Whether the timeline can be relied on without decoding, and frames found by their stamps.
        is_plain: Whether it is also H.264 or HEVC at a constant rate and size, with no hidden frames or open groups.
        is_alone: Whether the file has no other video stream.
        container: FFmpeg's name for the file format.
        codec: FFmpeg's name for the codec.
        pixel_format: FFmpeg's name for the pixel format.
        size: Width and height as stored.
    """

    timeline: Timeline
    keyframes: NDArray[np.int64]
    is_exact: bool
    is_plain: bool
    is_alone: bool
    container: str
    codec: str
    pixel_format: str | None
    size: tuple[int, int]


def survey(path: str) -> Survey:
    """Read through a file's packets, and refuse it if it is empty or cut short."""
    _check_size(Path(path))
    with open_video(path) as stream:
        return _survey_packets(stream)


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if size == 0:
        raise Unreadable("the file is empty")
    with path.open("rb") as file:
        promised = declared_size(file)
    if size < promised:
        raise Unreadable(f"the file is truncated: it has {size} bytes, and its header promises {promised} or more")


def _survey_packets(stream: Any) -> Survey:
    context = stream.codec_context
    container, codec = stream.container.format.name.partition(",")[0], context.codec.canonical_name
    has_units = container in _INDEXED_FORMATS and codec in ("h264", "hevc")
    units = BitstreamCheck(codec, context.extradata or b"") if has_units else None
    shown, keys = array("q"), array("q")
    starts_undecodable = has_hidden_frames = is_reordered = False
    last_stamp, last_duration = NO_STAMP, 0
    for packet in stream.container.demux(stream):
        if packet.size == 0:
            continue
        if packet.is_corrupt:
            raise Unreadable("the file is truncated or damaged: a frame's data is incomplete")
        if units is not None:
            units.add(packet)
        stamp = NO_STAMP if packet.pts is None else packet.pts
        if packet.is_keyframe:
            keys.append(stamp)
        if packet.is_discard:
            has_hidden_frames = True
            continue
        shown.append(stamp)
        starts_undecodable |= not keys or stamp < keys[0]
        is_reordered |= stamp < last_stamp
        if stamp >= last_stamp:
            last_stamp, last_duration = stamp, packet.duration or 0

    stamps = np.sort(np.array(shown, dtype=np.int64))
    tick = float(stream.time_base)
    period = last_duration * tick or 1 / float(stream.guessed_rate or stream.average_rate or 25)
    gaps = np.diff(stamps)
    is_exact = (
        container in _INDEXED_FORMATS
        and codec in _ONE_FRAME_CODECS
        and not starts_undecodable
        and (units is None or units.is_intact)
        # A copy from AVI keeps its stamps in the order stored, though the frames are shown in another.
        and (is_reordered or not context.has_b_frames)
        and NO_STAMP not in stamps
        and bool((gaps > 0).all())
    )
    is_steady = len(gaps) > 0 and bool(gaps.min() == gaps.max()) and stamps[0] == 0
    return Survey(
        timeline=Timeline(stamps, tick, period),
        keyframes=np.sort(np.array(keys, dtype=np.int64)),
        is_exact=is_exact,
        is_plain=bool(is_exact and is_steady and not has_hidden_frames and units is not None and units.is_uniform),
        is_alone=len(stream.container.streams.video) == 1,
        container=container,
        codec=codec,
        pixel_format=context.pix_fmt,
        size=(context.width, context.height),
    )
