"""The sound of a video file, as a stream of mono samples on the clock of its frames."""

import math
from collections.abc import Generator, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.container import open_video
from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.segment import Span

SAMPLE_RATE = 16_000

Samples = NDArray[np.float32]
# A time in seconds since the file's first frame, and the samples that start then.
Sound = Generator[tuple[float, Samples], None, None]

# A copied stream often starts or ends within a packet. More than that is damage.
_MOST_BAD_PACKETS = 4
# A decoder needs some packets before it gives the right samples.
_LEAD_SECONDS = 1.0


def read_sound(path: str, span: Span) -> Sound:
    """Yield the sound within ``span`` in short blocks, with gaps where the file has them. It may have none at all."""
    av = import_extra("av", "video")
    with open_video(path) as picture:
        container = picture.container
        if not container.streams.audio:
            return
        stream = next(
            (one for one in container.streams.audio if one.disposition & av.stream.Disposition.default),
            container.streams.audio[0],
        )
        if stream.codec_context is None:
            raise Unreadable("PyAV has no decoder for its sound")
        origin = float((picture.start_time or 0) * picture.time_base)
        # Other formats have no index by which sound could be found exactly.
        if span[0] > _LEAD_SECONDS and container.format.name.startswith(("mov", "matroska")):
            container.seek(int((origin + span[0] - _LEAD_SECONDS) * av.time_base))
        clock = 0.0
        for frame in _mono(av, _decoded(av, stream)):
            start = clock if frame.time is None else frame.time - origin
            if start >= span[1]:
                return
            samples = np.nan_to_num(frame.to_ndarray()[0], posinf=0, neginf=0)
            clock = start + len(samples) / SAMPLE_RATE
            first = max(0, round((span[0] - start) * SAMPLE_RATE))
            last = len(samples) if math.isinf(span[1]) else round((span[1] - start) * SAMPLE_RATE)
            if len(kept := samples[first:last]):
                yield start + first / SAMPLE_RATE, kept


def _decoded(av: Any, stream: Any) -> Iterator[Any]:
    bad = 0
    for packet in stream.container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if (bad := bad + 1) > _MOST_BAD_PACKETS:
                raise Unreadable("its sound is damaged") from None


def _mono(av: Any, frames: Iterator[Any]) -> Iterator[Any]:
    # A broadcast may change from stereo to 5.1, and a resampler takes one form only.
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        for frame in alike:
            yield from resampler.resample(frame)
        yield from resampler.resample(None)
