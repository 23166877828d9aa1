"""Chunks and the prefetcher: order, errors, bounds and endings."""

import gc
import subprocess
import sys
import threading

import av
import pytest
import torch

from capmetrics_lightning import VideoError
from capmetrics_lightning.video.clips import Clip
from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.inputs import check_video, check_videos
from capmetrics_lightning.video.prefetching import prefetch
from capmetrics_lightning.video.sampling import Sampling
from tests.support.clips import frame_numbers, numbered_frame, write_clip

ALL = Sampling()


class Scripted(Clip):
    """Counts the frames that were asked of it, and may wait before them or fail after them."""

    key = ""

    def __init__(self, length, *, after=None, error=None):
        super().__init__("a scripted clip", None)
        self.length, self.after, self.error, self.made = length, after, error, 0
        self.started, self.closed = threading.Event(), threading.Event()

    def _rgb_frames(self, sampling, backend):
        self.started.set()
        try:
            assert self.after is None or self.after.wait(60)
            for number in range(self.length):
                self.made += 1
                yield numbered_frame(number)
            if self.error:
                raise self.error
        finally:
            self.closed.set()


def decoding_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("capmetrics-decode")]


def test_chunks_are_bounded_in_frames_and_bytes(clip):
    assert [len(chunk) for chunk in check_video(clip).chunks(ALL, chunk_frames=8)] == [8, 8, 8, 6]
    full_hd = torch.zeros((), dtype=torch.uint8).expand(7, 3, 1080, 1920)
    assert [len(chunk) for chunk in check_video(full_hd).chunks(ALL)] == [5, 2]


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_clips_come_in_order_and_a_bad_one_costs_only_itself(tmp_path, clip, workers):
    (tmp_path / "bad.mp4").touch()
    videos = [(clip, number / 10, 3) for number in range(12)]
    videos[4] = tmp_path / "bad.mp4"
    clips, results = check_videos(videos, None, 12), []
    with prefetch(clips, ALL, workers=workers, chunk_frames=4) as decoded:
        for expected, (given, chunks) in zip(clips, decoded, strict=True):
            assert given is expected
            try:
                results.append(frame_numbers(torch.cat(list(chunks))))
            except VideoError as error:
                results.append(error.clip)
    assert results == ["sample 4" if number == 4 else list(range(number, 30)) for number in range(12)]
    assert not decoding_threads()


@pytest.mark.parametrize(("error", "raised"), [(Unreadable("damaged"), VideoError), (MemoryError(), MemoryError)])
def test_an_error_after_some_frames_reaches_the_consumer(error, raised):
    with prefetch([Scripted(9, error=error), Scripted(2)], ALL, workers=2, chunk_frames=2) as decoded:
        with pytest.raises(raised):
            list(next(decoded)[1])
        assert frame_numbers(next(next(decoded)[1])) == [0, 1]


def test_clips_are_decoded_side_by_side_and_while_the_consumer_works():
    second = Scripted(1)
    first, third = Scripted(1, after=second.closed), Scripted(1)
    with prefetch([first, second, third], ALL, workers=2) as decoded:
        next(next(decoded)[1])
        assert third.closed.wait(60)


def test_decoding_stays_a_bounded_way_ahead_and_stops_when_the_consumer_raises():
    clips = [Scripted(1000) for _ in range(20)]

    def consume():
        with prefetch(clips, ALL, workers=2, chunk_frames=4) as decoded:
            for _, chunks in decoded:
                for taken, _ in zip(range(1, 100), chunks, strict=False):
                    assert clips[0].made <= 4 * (taken + 2)
                raise KeyError

    with pytest.raises(KeyError):
        consume()
    assert all(clip.made <= 8 for clip in clips[1:4])
    assert not any(clip.started.is_set() for clip in clips[4:])
    assert all(clip.closed.is_set() == clip.started.is_set() for clip in clips)
    assert not decoding_threads()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_clip_that_was_passed_over_is_dropped_and_does_not_look_complete(workers):
    clips = [Scripted(1000) for _ in range(5)]
    with prefetch(clips, ALL, workers=workers, chunk_frames=1) as decoded:
        passed = list(decoded)
        with pytest.raises(RuntimeError, match="before the next clip"):
            next(passed[0][1])
    assert len(passed) == 5
    assert all(clip.made <= 2 for clip in clips)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.avi"])
def test_streaming_leaves_nothing_to_the_garbage_collector(tmp_path, name):
    clip = check_video(write_clip(tmp_path / name, 200))
    gc.collect()
    gc.disable()
    try:
        for _ in clip.chunks(Sampling(fps=10), backend="pyav"):
            pass
        assert sum(type(item) is av.VideoFrame for item in gc.get_objects()) < 10
    finally:
        gc.enable()


PEAK = """
import sys
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.inputs import check_video
for path in sys.argv[1:]:
    for sampling in Sampling(), Sampling(num_frames=8), Sampling(fps=5):
        for _ in check_video(path).chunks(sampling):
            pass
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_memory_does_not_grow_with_length(tmp_path, suffix):
    paths = [
        write_clip(tmp_path / f"{length}{suffix}", (numbered_frame(number, 240, 320) for number in range(length)))
        for length in (2000, 8000)
    ]
    output = subprocess.run([sys.executable, "-c", PEAK, *paths], check=True, capture_output=True, text=True).stdout
    short_kib, long_kib = map(int, output.split())
    assert long_kib - short_kib < 30 * 1024  # the further frames are 1,300 MiB
