"""A video's predicted and true events as one row of a metric's state."""

import struct
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.data.events.batch import TimedVideo
from capmetrics_lightning.kernels.rows import Rows
from capmetrics_lightning.metrics.dense.table import EventTable
from capmetrics_lightning.scoring.records import Spans

# The duration and the numbers of lists, events and bytes of text. Then come the size of each list, the start, the end
# and the length in characters of each event, and the captions as UTF-8, padded to whole int64.
_HEAD = struct.Struct("<d3q")
_WORD = 8


def pack_videos(videos: Sequence[TimedVideo]) -> Rows:
    """Return one row of int64 a video, in host memory."""
    return Rows.from_bytes(list(map(_pack, videos)))


def unpack_videos(rows: Spans) -> tuple[EventTable, NDArray[np.float64]]:
    """Undo ``pack_videos``: return the events, and the duration of each video."""
    content = rows.values.tobytes()
    durations, list_counts = [], []
    list_sizes: list[int] = []
    starts: list[float] = []
    ends: list[float] = []
    captions: list[str] = []
    for offset in (_WORD * rows.starts).tolist():
        duration, lists, count, text_bytes = _HEAD.unpack_from(content, offset)
        numbers = struct.unpack_from(_body(lists, count), content, offset + _HEAD.size)
        text_offset = offset + _HEAD.size + _WORD * len(numbers)
        text = content[text_offset : text_offset + text_bytes].decode("utf-8", "surrogatepass")
        durations.append(duration)
        list_counts.append(lists)
        list_sizes += numbers[:lists]
        starts += numbers[lists : lists + count]
        ends += numbers[lists + count : -count]
        captions += [text[start:end] for start, end in pairwise(accumulate(numbers[-count:], initial=0))]
    times = np.stack([starts, ends], axis=1)
    table = EventTable(times, np.array(captions, object), np.array(list_sizes), np.array(list_counts))
    return table, np.array(durations)


def _body(lists: int, events: int) -> str:
    return f"<{lists}q{2 * events}d{events}q"


def _pack(video: TimedVideo) -> bytes:
    lists = video.predicted, *video.annotations
    starts, ends, captions = zip(*chain.from_iterable(lists), strict=True)
    text = "".join(captions).encode("utf-8", "surrogatepass")
    head = _HEAD.pack(video.duration, len(lists), len(captions), len(text))
    body = struct.pack(_body(len(lists), len(captions)), *map(len, lists), *starts, *ends, *map(len, captions))
    return head + body + text + bytes(-len(text) % _WORD)
