"""Which frames of a clip are taken."""

import math
import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.segment import Span

Positions = NDArray[np.int64]

# Matroska rounds times to milliseconds, which must not move a frame across a boundary.
TIME_TOLERANCE = 0.0006


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """A rule for taking frames from the T that decode. With no option set, it takes them all.

    Attributes:
        num_frames: Take this many, at the floor of ``numpy.linspace(0, T - 1, num_frames)``, with repeats if need be.
        fps: Take the frame on screen every ``1 / fps`` seconds, from the first frame until the last appears.
        middle: Take frame ``T // 2`` alone.

    >>> str(Sampling()), str(Sampling(num_frames=10)), str(Sampling(fps=2)), str(Sampling(middle=True))
    ('all', 'uniform-10', 'fps-2', 'middle')
    """

    num_frames: int | None = None
    fps: float | None = None
    middle: bool = False

    def __post_init__(self) -> None:
        count, fps = self.num_frames, self.fps
        if count is not None:
            if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
                raise ValueError(f"num_frames must be a positive integer, or None for every frame, not {count!r}.")
            object.__setattr__(self, "num_frames", int(count))
        if fps is not None:
            if isinstance(fps, bool) or not isinstance(fps, numbers.Real) or not 0 < fps < math.inf:
                raise ValueError(f"fps must be a positive number of frames a second, not {fps!r}.")
            object.__setattr__(self, "fps", float(fps))
        if not isinstance(self.middle, bool):
            raise ValueError(f"middle must be True or False, not {self.middle!r}.")
        if (count is not None) + (fps is not None) + self.middle > 1:
            raise ValueError(f"Choose one of num_frames, fps and middle, not several as in {self!r}.")

    def __str__(self) -> str:
        if self.num_frames is not None:
            return f"uniform-{self.num_frames}"
        if self.fps is not None:
            return f"fps-{self.fps}".removesuffix(".0")
        return "middle" if self.middle else "all"

    def positions(self, total: int, owner: str = "the video") -> Positions:
        """Choose among ``total`` frames that have no times, in ascending order."""
        if self.fps is not None:
            raise ValueError(
                f"The frames of {owner} have no times, so they cannot be sampled at fps={self.fps:g}. "
                "Sample by num_frames, or pass the video file."
            )
        if self.num_frames is not None:
            # In floats, as the research scripts do: exact arithmetic would now and then take the next frame.
            return np.linspace(0, total - 1, self.num_frames).astype(np.int64)
        return np.array([total // 2], dtype=np.int64) if self.middle else np.arange(total, dtype=np.int64)

    def timed_positions(self, times: NDArray[np.float64], duration: float, span: Span) -> Positions:
        """Choose within ``span`` among frames that appear at ``times``, which ascend from 0."""
        start, end = span
        first, stop = np.searchsorted(times, [start - TIME_TOLERANCE, end - TIME_TOLERANCE]).tolist()
        if first == len(times) and start >= duration - TIME_TOLERANCE:
            raise Unreadable(f"the segment starts at {start:g} s, but the video lasts only {duration:g} s")
        if first == stop:
            first = int(np.searchsorted(times, start + TIME_TOLERANCE, side="right")) - 1
            stop = first + 1
        if self.fps is None:
            return self.positions(stop - first) + int(first)
        shown = times[first:stop] - times[first]
        ticks = np.arange(math.floor((shown[-1] + TIME_TOLERANCE) * self.fps) + 1) / self.fps
        on_screen: Positions = np.searchsorted(shown, ticks + TIME_TOLERANCE, side="right") - 1 + first
        return on_screen
