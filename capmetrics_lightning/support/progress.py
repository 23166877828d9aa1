"""Telling that slow work is under way."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

Step = TypeVar("Step")

SECONDS_BETWEEN_LINES = 30.0


class SlowWork:
    """Adds up the time of work that comes in pieces, and says how far it has come whenever enough has passed."""

    def __init__(self) -> None:
        self._unreported = 0.0

    def add(self, seconds: float, progress: str) -> None:
        self._unreported += seconds
        if self._unreported >= SECONDS_BETWEEN_LINES:
            self._unreported = 0.0
            # Unlike a bar, lines also suit a job's log.
            tqdm.write(progress, file=sys.stderr)


def with_progress(steps: Sequence[Step], work: str) -> Iterator[Step]:
    """Yield the steps. Quick work is silent."""
    slow_work, start = SlowWork(), time.monotonic()
    for done, step in enumerate(steps, 1):
        before = time.monotonic()
        yield step
        if done < len(steps):
            now = time.monotonic()
            left = tqdm.format_interval((now - start) * (len(steps) - done) / done)
            slow_work.add(now - before, f"{work}: {done / len(steps):.0%} done, about {left} left")
