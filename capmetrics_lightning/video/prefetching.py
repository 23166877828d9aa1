"""Decodes clips on threads while their consumer works on earlier ones."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from inspect import GEN_CLOSED, getgeneratorstate
from itertools import islice

from torch import Tensor

from capmetrics_lightning.video.clips import CHUNK_FRAMES, Clip
from capmetrics_lightning.video.decoding import Backend, check_backend
from capmetrics_lightning.video.sampling import Sampling

_CLIPS_PER_WORKER = 2
_CHUNKS_PER_CLIP = 2
_READ_TOO_LATE = "A clip's chunks must be read before the next clip, and inside the with block."


@contextmanager
def prefetch(
    clips: Iterable[Clip],
    sampling: Sampling,
    *,
    workers: int | None = None,
    backend: Backend = "auto",
    chunk_frames: int = CHUNK_FRAMES,
) -> Iterator[Iterator[tuple[Clip, Iterator[Tensor]]]]:
    """Give an iterator over each clip, in order, with an iterator over its chunks.

    A clip's error is raised by its own chunks, and the later clips still come. Moving on to the next clip abandons
    what is left of this one. Two clips a worker are under way, each with at most two chunks waiting. No thread
    outlives the ``with`` block.

    Args:
        clips: What to decode.
        sampling: Which frames.
        workers: The number of threads; by default one a core, up to 8. With 0, the consumer's thread decodes.
        backend: The decoder.
        chunk_frames: The most frames in a chunk.
    """
    check_backend(backend)
    if workers is None:
        workers = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    if isinstance(workers, bool) or not isinstance(workers, int) or workers < 0:
        raise ValueError(f"workers must be a number of threads, 0 or more, not {workers!r}.")
    sources = ((clip, clip.chunks(sampling, backend=backend, chunk_frames=chunk_frames)) for clip in clips)
    with closing(_on_threads(sources, workers) if workers else _in_turn(sources)) as decoded:
        yield decoded


_Chunks = Generator[Tensor, None, None]
_Decoded = Generator[tuple[Clip, Iterator[Tensor]], None, None]


def _in_turn(sources: Iterator[tuple[Clip, _Chunks]]) -> _Decoded:
    for clip, chunks in sources:
        with closing(chunks):
            yield clip, _until_closed(chunks)


def _until_closed(chunks: _Chunks) -> Iterator[Tensor]:
    """A closed generator ends quietly, which would pass off part of a clip as all of it."""
    while getgeneratorstate(chunks) != GEN_CLOSED:
        if (chunk := next(chunks, None)) is None:
            return
        yield chunk
    raise RuntimeError(_READ_TOO_LATE)


def _on_threads(sources: Iterator[tuple[Clip, _Chunks]], workers: int) -> _Decoded:
    under_way: deque[tuple[Clip, _Channel]] = deque()
    # The pool starts clips in order, so the one that the consumer waits for always has a thread.
    with ThreadPoolExecutor(workers, thread_name_prefix="capmetrics-decode") as pool:
        try:
            while True:
                for clip, chunks in islice(sources, _CLIPS_PER_WORKER * workers - len(under_way)):
                    channel = _Channel()
                    under_way.append((clip, channel))
                    pool.submit(channel.fill, chunks)
                if not under_way:
                    return
                yield under_way[0]
                under_way[0][1].abandon()
                under_way.popleft()
        finally:
            for _, channel in under_way:
                channel.abandon()


class _Channel(Iterator[Tensor]):
    """A bounded queue of one clip's chunks, which either side can end."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[Tensor] = deque()
        self._error: BaseException | None = None
        self._is_complete = False
        self._is_abandoned = False

    def fill(self, chunks: _Chunks) -> None:
        try:
            with closing(chunks):
                while self._wait_for_room() and (chunk := next(chunks, None)) is not None:
                    with self._changed:
                        self._waiting.append(chunk)
                        self._changed.notify_all()
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._is_complete = True
                self._changed.notify_all()

    def _wait_for_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._is_abandoned or len(self._waiting) < _CHUNKS_PER_CLIP)
            return not self._is_abandoned

    def abandon(self) -> None:
        with self._changed:
            self._is_abandoned = True
            self._waiting.clear()
            self._changed.notify_all()

    def __next__(self) -> Tensor:
        with self._changed:
            if self._is_abandoned:
                raise RuntimeError(_READ_TOO_LATE)
            self._changed.wait_for(lambda: self._waiting or self._is_complete)
            if self._waiting:
                self._changed.notify_all()
                return self._waiting.popleft()
        raise self._error or StopIteration
