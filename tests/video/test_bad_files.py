"""A file that cannot be read in full gives VideoError, never fewer or other frames."""

import os
import pickle

import av
import numpy as np
import pytest

from capmetrics_lightning import VideoError, read_frames
from tests.support.clips import write_audio, write_clip

NOISE = np.random.default_rng(0).integers(0, 256, (30, 64, 96, 3), dtype=np.uint8)
CUT_SHORT = {
    "index_last.mp4": {},
    "index_first.mp4": {"container_options": {"movflags": "faststart"}},
    "fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "clip.webm": {"codec": "libvpx-vp9"},
    "clip.mkv": {},
    "clip.avi": {"codec": "mpeg4"},
    "clip.flv": {},
    "clip.wmv": {"codec": "wmv2"},
}


def packet_places(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def assert_refused(path, reason=None, **options):
    with pytest.raises(VideoError, match=reason) as caught:
        read_frames(path, **options)
    assert str(path) in str(caught.value)


def test_missing_empty_and_foreign_files(tmp_path, backend):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<html>This video is no longer available.</html>")
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    (tmp_path / "folder").mkdir()
    assert_refused(tmp_path / "missing.mp4", "no such file", backend=backend)
    assert_refused(tmp_path / "empty.mp4", "is empty", backend=backend)
    assert_refused(tmp_path / "page.mp4", "not a video", backend=backend)
    assert_refused(tmp_path / "page.jpg", "not an image", backend=backend)
    assert_refused(tmp_path / "folder", "holds no images", backend=backend)
    assert_refused(write_audio(tmp_path / "sound.mp4"), "no video stream", backend=backend)


@pytest.mark.parametrize("name", CUT_SHORT)
def test_a_file_cut_short(tmp_path, name):
    path = write_clip(tmp_path / name, NOISE, **CUT_SHORT[name])
    whole, between_frames = path.read_bytes(), packet_places(path)[20][0]
    assert len(read_frames(path, None)) == 30
    for length in (10, len(whole) // 2, between_frames, len(whole) * 95 // 100):
        path.write_bytes(whole[:length])
        for options in ({}, {"num_frames": None}, {"num_frames": 1}):
            assert_refused(path, **options)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_zeroed_bytes_in_a_frame_that_is_not_sampled(tmp_path, backend, codec):
    path = write_clip(tmp_path / "clip.mp4", NOISE, codec=codec)
    start, size = packet_places(path)[12]
    content = bytearray(path.read_bytes())
    content[start + size // 2 : start + size // 2 + 64] = bytes(64)
    path.write_bytes(content)
    assert_refused(path, "damaged", num_frames=2, backend=backend)


def test_garbage_across_frames(tmp_path, backend):
    path = write_clip(tmp_path / "clip.mp4", NOISE)
    start, _ = packet_places(path)[15]
    content = bytearray(path.read_bytes())
    content[start - 200 : start + 200] = np.random.default_rng(1).bytes(400)
    path.write_bytes(content)
    assert_refused(path, "damaged", num_frames=2, backend=backend)


def test_whole_files_with_unusual_sizes_are_read(tmp_path):
    live = write_clip(tmp_path / "live.webm", codec="libvpx-vp9", container_options={"live": "1"})
    trailed = write_clip(tmp_path / "trailed.mp4")
    trailed.write_bytes(trailed.read_bytes() + b"a camera's own trailer")
    assert len(read_frames(live, None)) == len(read_frames(trailed, None)) == 30


def test_a_segment_after_the_end(clip, backend):
    assert_refused(clip, "starts at 3 s, but the video lasts only 3 s", start=3, end=5, backend=backend)


def test_playlists_and_urls_are_not_followed(tmp_path, backend):
    part = write_clip(tmp_path / "part.ts")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile part.ts\n")
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\npart.ts\n#EXT-X-ENDLIST\n")
    assert_refused(tmp_path / "list.mp4", "not a video", backend=backend)
    assert_refused(tmp_path / "list.m3u8", "not a video", backend=backend)
    assert_refused(f"concat:{part}|{part}", backend=backend)
    assert_refused(part.as_uri(), "only local files", backend=backend)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    assert_refused(tmp_path / "pipe.mp4", "not a regular file")


def test_the_error_survives_pickling():
    error = pickle.loads(pickle.dumps(VideoError("the file is empty", "a.mp4", "sample 0 (id 'a')")))
    assert (error.reason, error.path, error.clip) == ("the file is empty", "a.mp4", "sample 0 (id 'a')")
    assert str(error) == "Cannot read the video of sample 0 (id 'a') at 'a.mp4': the file is empty."
