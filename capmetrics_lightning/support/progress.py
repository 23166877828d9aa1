"""Telling that slow work is under way."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

Step = TypeVar("Step")

SECONDS_BETWEEN_LINES = 30.0


def with_progress(steps: Sequence[Step], work: str) -> Iterator[Step]:
    """Yield the steps. Quick work is silent, and slow work writes lines, which unlike a bar also suit a job's log."""
    start = shown = time.monotonic()
    for done, step in enumerate(steps):
        if done and (now := time.monotonic()) - shown >= SECONDS_BETWEEN_LINES:
            shown, left = now, tqdm.format_interval((now - start) * (len(steps) - done) / done)
            tqdm.write(f"{work}: {done / len(steps):.0%} done, about {left} left", file=sys.stderr)
        yield step
