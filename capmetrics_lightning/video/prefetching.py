"""Decodes clips on threads while their consumer works on earlier ones."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from inspect import GEN_CLOSED, getgeneratorstate
from itertools import islice

from torch import Tensor

from capmetrics_lightning.support.options import whole_number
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
    whole_number("workers", workers, 0)
    sources = ((clip, clip.chunks(sampling, backend=backend, chunk_frames=chunk_frames)) for clip in clips)
    with closing(_on_threads(sources, workers) if workers else sources) as ahead, closing(_in_turn(ahead)) as decoded:
        yield decoded


_Chunks = Generator[Tensor, None, None]
_Sources = Generator[tuple[Clip, _Chunks], None, None]


def _in_turn(sources: _Sources) -> Generator[tuple[Clip, Iterator[Tensor]], None, None]:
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


def _on_threads(sources: _Sources, workers: int) -> _Sources:
    under_way: deque[tuple[Clip, _ReadAhead]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="capmetrics-decode") as pool:
        try:
            while True:
                for clip, chunks in islice(sources, _CLIPS_PER_WORKER * workers - len(under_way)):
                    under_way.append((clip, _ReadAhead(pool, chunks)))
                if not under_way:
                    return
                clip, reader = under_way[0]
                yield clip, reader.chunks()
                reader.close()
                under_way.popleft()
        finally:
            for _, reader in under_way:
                reader.close()


class _ReadAhead:
    """Decodes a clip's next chunks on the pool. No task waits for the consumer, so none can block another clip."""

    def __init__(self, pool: ThreadPoolExecutor, source: _Chunks) -> None:
        self._pool, self._source = pool, source
        self._pending = self._decode(_CHUNKS_PER_CLIP)

    def chunks(self) -> _Chunks:
        ready = deque(self._pending.result())
        while len(ready) == _CHUNKS_PER_CLIP:
            self._pending = self._decode(1)
            yield ready.popleft()
            ready += self._pending.result()
        yield from ready

    def close(self) -> None:
        source = self._source
        self._pending.cancel()
        # A generator cannot be closed while a thread runs it.
        self._pending.add_done_callback(lambda _: source.close())

    def _decode(self, count: int) -> Future[list[Tensor]]:
        return self._pool.submit(list, islice(self._source, count))
