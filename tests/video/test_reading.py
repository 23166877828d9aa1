"""Which frames come out of a file, for every kind of file and back end."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from capmetrics_lightning import VideoError, VideoSegment, read_frames
from capmetrics_lightning.video import pyav_reader
from capmetrics_lightning.video.sampling import Sampling
from tests.support.clips import copy_clip, frame_numbers, numbered_frame, numbered_frames, write_clip

EIGHT_OF_THIRTY = [0, 4, 8, 12, 16, 20, 24, 29]
# What write_clip(path, codec="libsvtav1") writes. It is stored because, under root, that encoder gives its caller
# real-time priority. Later threads and processes inherit it, and one that spins then stalls the machine.
STORED_AV1_CLIP = Path(__file__).with_name("av1.mp4")


def x264(parameters):
    return {"codec_options": {"x264-params": f"scenecut=0:b-adapt=0:{parameters}"}}


BOTH_READ = {
    "h264.mp4": {},
    "h264.mkv": {},
    "b_frames.avi": {},
    "open_groups.mp4": {**x264("open-gop=1"), "keyframe_every": 10},
    "intra_refresh.mp4": x264("intra-refresh=1"),
    "bt709.mp4": x264("colormatrix=bt709"),
    "full_range.mp4": {"pixel_format": "yuvj420p"},
    "hevc.mp4": {"codec": "libx265"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "mpeg4.avi": {"codec": "mpeg4", "codec_options": {"bf": "2"}},
    "ünï cøde: 50%.mp4" if sys.platform != "win32" else "ünï cøde.mp4": {},
}
ONLY_PYAV_READS = {
    "ten_bits.mp4": {"pixel_format": "yuv420p10le"},
    "interlaced.mp4": x264("tff=1"),
    "odd_size.webm": {"codec": "libvpx-vp9", "frames": numbered_frames(30, 65, 97)},
    "h264.ts": {},
    "h264.flv": {},
    "no_times.h264": {},
    "wmv2.wmv": {"codec": "wmv2"},
}


def plainly_decoded(path):
    with av.open(str(path)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


def assert_reads_thirty_frames(path, backend):
    expected = plainly_decoded(path)
    assert frame_numbers(expected) == list(range(30))
    assert torch.equal(read_frames(path, None, backend=backend), expected)
    assert torch.equal(read_frames(path, backend=backend), expected[EIGHT_OF_THIRTY])
    assert torch.equal(read_frames(path, None, start=0.9, end=1.3, backend=backend), expected[9:13])
    assert torch.equal(read_frames(path, middle=True, backend=backend), expected[15:16])


@pytest.mark.parametrize("name", BOTH_READ)
def test_back_ends_give_the_frames_of_a_plain_decode(tmp_path, name, backend):
    assert_reads_thirty_frames(write_clip(tmp_path / name, **BOTH_READ[name]), backend)


@pytest.mark.parametrize("name", ["av1.mp4", *ONLY_PYAV_READS])
def test_what_decord_misreads_goes_to_pyav_or_is_refused(tmp_path, name, request):
    path = STORED_AV1_CLIP if name == "av1.mp4" else write_clip(tmp_path / name, **ONLY_PYAV_READS[name])
    assert_reads_thirty_frames(path, "auto")
    request.getfixturevalue("decord")
    with pytest.raises(VideoError, match="use backend='auto' or 'pyav'"):
        read_frames(path, backend="decord")


@pytest.mark.parametrize("name", ["h264.mp4", "open_groups.mp4", "intra_refresh.mp4", "hevc.mp4", "vp9.webm"])
def test_seeking_finds_every_frame(tmp_path, name):
    path = write_clip(tmp_path / name, **BOTH_READ[name])
    frames = [read_frames(path, 1, start=number / 10, backend="pyav") for number in range(30)]
    assert torch.equal(torch.cat(frames), plainly_decoded(path))


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("WTf5EgVY5uU_124_128.avi", 120),
        ("j2Dhf-xFUxU_13_20.avi", 106),
        ("video5344.mp4", 360),
        ("video7966.mp4", 390),
        ("Bfyp0C02sko_000248_000258.mp4", 250),
    ],
)
def test_real_clips(data, decord, name, total):
    expected = plainly_decoded(data / "videos" / name)
    assert len(expected) == total
    for backend in ("auto", "pyav", "decord"):
        frames = read_frames(data / "videos" / name, 10, backend=backend)
        assert torch.equal(frames, expected[np.linspace(0, total - 1, 10).astype(int)])


@pytest.mark.parametrize(
    ("name", "cut", "first", "four"),
    [
        ("cut.mp4", {"hide_frames": 6}, 6, [6, 13, 21, 29]),
        ("cut.mp4", {"hide_frames": 15}, 15, [15, 19, 24, 29]),
        ("cut.mp4", {"drop_packets": 3}, 12, [12, 17, 23, 29]),
        ("cut.mkv", {"drop_packets": 3}, 12, [12, 17, 23, 29]),
    ],
)
def test_a_stream_copied_cut_has_only_its_visible_frames(tmp_path, clip, backend, name, cut, first, four):
    path = copy_clip(clip, tmp_path / name, **cut)
    assert frame_numbers(read_frames(path, None, backend=backend)) == list(range(first, 30))
    assert frame_numbers(read_frames(path, 4, backend=backend)) == four
    assert frame_numbers(read_frames(path, None, end=0.2, backend=backend)) == [first, first + 1]


def test_a_copy_from_avi_has_its_stamps_in_the_wrong_order(tmp_path, backend):
    path = copy_clip(write_clip(tmp_path / "source.avi"), tmp_path / "copy.mp4")
    assert frame_numbers(read_frames(path, 11, backend=backend)) == [0, 2, 5, 8, 11, 14, 17, 20, 23, 26, 29]


@pytest.mark.parametrize(("name", "codec"), [("clip.mp4", "libx264"), ("clip.webm", "libvpx-vp9")])
def test_variable_frame_rate(tmp_path, backend, name, codec):
    path = write_clip(tmp_path / name, 8, codec=codec, times=[0, 0.1, 0.2, 0.3, 2, 2.5, 2.6, 4], keyframe_every=3)
    assert frame_numbers(read_frames(path, 3, backend=backend)) == [0, 3, 7]
    assert frame_numbers(read_frames(path, fps=1, backend=backend)) == [0, 3, 4, 6, 7]
    assert frame_numbers(read_frames(path, None, start=0.25, end=2.55, backend=backend)) == [3, 4, 5]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotated_clip_comes_out_upright(tmp_path, backend, turns):
    stored = np.rot90(numbered_frames(30), -turns, axes=(1, 2))
    frames = read_frames(write_clip(tmp_path / "clip.mp4", stored, rotation=90 * turns), backend=backend)
    assert frames.shape == (8, 3, 64, 96)
    assert frame_numbers(frames) == EIGHT_OF_THIRTY


@pytest.mark.parametrize(
    ("name", "turns", "mirrored"), [("a.mkv", 1, False), ("a.mkv", 2, False), ("a.mp4", 0, True), ("a.mp4", 1, True)]
)
def test_turns_that_decord_ignores_behind_a_black_first_frame(tmp_path, name, turns, mirrored):
    shown = numbered_frames(30)
    shown[0] = 0
    stored = np.rot90(shown[:, :, ::-1] if mirrored else shown, -turns, axes=(1, 2))
    path = write_clip(tmp_path / name, stored, rotation=90 * turns, mirrored=mirrored)
    assert frame_numbers(read_frames(path)) == EIGHT_OF_THIRTY


def test_frames_are_contiguous_rgb(clip, backend):
    frames = read_frames(str(clip), backend=backend)
    assert (frames.dtype, frames.shape, frames.is_contiguous()) == (torch.uint8, (8, 3, 64, 96), True)
    assert frames[0, :, 56, 10].tolist() == pytest.approx(numbered_frame(0)[56, 10].tolist(), abs=5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_frames": 1}, [0]),
        ({"fps": 2}, [0, 5, 10, 15, 20, 25]),
        ({"fps": 1.5, "num_frames": None}, [0, 6, 13, 20, 26]),
        ({"fps": 20, "end": 0.3}, [0, 0, 1, 1, 2]),
        ({"fps": 2, "start": 1.2}, [12, 17, 22, 27]),
        ({"num_frames": 4, "start": 1, "end": 2}, [10, 13, 16, 19]),
        ({"num_frames": 5, "start": 2.8, "end": 99}, [28, 28, 28, 28, 29]),
        ({"middle": True, "start": 1, "end": 1.5}, [12]),
        ({"num_frames": None, "start": 1.22, "end": 1.28}, [12]),
        ({"num_frames": None, "start": 1.2, "end": 1.2}, [12]),
        ({"num_frames": None, "start": 2.95}, [29]),
    ],
)
def test_sampling(clip, backend, options, expected):
    assert frame_numbers(read_frames(clip, backend=backend, **options)) == expected


def test_times_rounded_to_milliseconds_do_not_move_a_boundary(tmp_path):
    segment = VideoSegment(write_clip(tmp_path / "clip.mkv", fps=30), 1 / 3, 2 / 3)
    assert frame_numbers(read_frames(segment, None)) == list(range(10, 20))


def test_a_single_frame_is_repeated(tmp_path, backend):
    assert (
        frame_numbers(read_frames(write_clip(tmp_path / "a.mp4", [numbered_frame(5)]), 3, backend=backend)) == [5] * 3
    )


@pytest.mark.parametrize(
    "options",
    [
        {"num_frames": 0},
        {"num_frames": 2.5},
        {"num_frames": True},
        {"fps": 0},
        {"fps": float("nan")},
        {"num_frames": 8, "fps": 1},
        {"fps": 1, "middle": True},
        {"start": 2, "end": 1},
        {"start": -1},
        {"end": float("nan")},
        {"backend": "opencv"},
    ],
    ids=str,
)
def test_bad_options(clip, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read_frames(clip, **options)


def test_samplings_that_differ_have_different_text():
    samplings = [Sampling(), Sampling(middle=True), Sampling(num_frames=10), Sampling(fps=10), Sampling(fps=10.0000001)]
    assert len(set(map(str, samplings))) == 5
    assert Sampling(fps=2) == Sampling(fps=2.0)


@pytest.mark.parametrize(("name", "most_decoded"), [("clip.mp4", 36), ("clip.avi", 120)])
def test_few_frames_cost_at_most_one_pass(tmp_path, monkeypatch, name, most_decoded):
    path, decode, decoded = write_clip(tmp_path / name, 120), pyav_reader._decode, []

    def counting(*arguments):
        for frame in decode(*arguments):
            decoded.append(frame.pts)
            yield frame

    monkeypatch.setattr(pyav_reader, "_decode", counting)
    assert frame_numbers(read_frames(path, 3, backend="pyav")) == [0, 59, 119]
    assert 3 <= len(decoded) <= most_decoded


def test_a_failure_of_decord_names_the_other_back_end(clip, decord, monkeypatch):
    def failing(reader, position):
        raise decord.DECORDError("broken")

    monkeypatch.setattr(decord.VideoReader, "seek_accurate", failing)
    with pytest.raises(VideoError, match=r"broken.*'pyav'"):
        read_frames(clip, backend="decord")


def test_decords_torch_bridge_is_accepted(clip, decord):
    with decord.bridge.use_torch():
        assert frame_numbers(read_frames(clip, backend="decord")) == EIGHT_OF_THIRTY


def test_missing_decoders(clip, monkeypatch):
    command = r"pip install \"\.\[video\]\""
    monkeypatch.setitem(sys.modules, "decord", None)
    assert frame_numbers(read_frames(clip)) == EIGHT_OF_THIRTY
    with pytest.raises(ImportError, match=f"needs decord.*{command}"):
        read_frames(clip, backend="decord")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=f"needs av.*{command}"):
        read_frames(clip)


def test_the_default_does_not_load_decord(clip, monkeypatch):
    monkeypatch.delitem(sys.modules, "decord", raising=False)
    assert frame_numbers(read_frames(clip)) == EIGHT_OF_THIRTY
    assert "decord" not in sys.modules


def test_decoders_are_imported_late():
    code = "import sys, capmetrics_lightning.video; assert not {'av', 'decord', 'PIL'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_reads_what_its_parent_has_read(clip, backend):
    read_frames(clip, backend=backend)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(read_numbers, (clip, backend)).get(60) == EIGHT_OF_THIRTY


def read_numbers(path, backend):
    return frame_numbers(read_frames(path, backend=backend))
