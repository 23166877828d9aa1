"""A stretch of a video file."""

import math
import numbers
import os
from typing import Any, NamedTuple

from capmetrics_lightning.support.pickling import as_data, plain

Span = tuple[float, float]
WHOLE: Span = (0.0, math.inf)


# Not a frozen dataclass, which PyTorch cannot collate and Lightning refuses in a batch.
class VideoSegment(NamedTuple):
    """The frames of a video file that appear from ``start`` up to, but not at, ``end``.

    Times are seconds since the first frame. An ``end`` past the last frame is allowed, since annotations often
    overshoot. A segment so short that no frame appears in it stands for the frame on screen at ``start``.
    """

    path: str | os.PathLike[str]
    start: float
    end: float

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("VideoSegment", *map(plain, self))

    def __copy__(self) -> "VideoSegment":
        return self


def check_span(start: Any, end: Any, owner: str) -> Span:
    """Return a segment's times as floats."""
    times = []
    for time in (start, end):
        if getattr(time, "ndim", None) == 0:
            if "float16" in str(time.dtype):
                raise TypeError(
                    f"The segment of {owner} has times in {time.dtype}, which has rounded them. Keep them out of "
                    "tensors, or look the videos up by id in a mapping."
                )
            time = time.item()
        if isinstance(time, bool) or not isinstance(time, numbers.Real):
            raise TypeError(f"The segment of {owner} needs its start and end in seconds, not {time!r:.80}.")
        times.append(float(time))
    if not (0 <= times[0] <= times[1] and math.isfinite(times[0])):
        raise ValueError(f"The segment of {owner} runs from {times[0]} to {times[1]} s, but needs 0 <= start <= end.")
    return times[0], times[1]
