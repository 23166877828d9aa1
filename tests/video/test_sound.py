"""Sound comes as mono at 16 kHz on the clock of the frames, however the file stores it."""

import numpy as np
import pytest

from capmetrics_lightning import VideoError, VideoSegment
from capmetrics_lightning.video.inputs import check_video
from capmetrics_lightning.video.sampling import Sampling
from tests.support.clips import write_clip
from tests.support.sounds import RATE, noise, tone, write_with_sound

# A second each, so that the pitch tells the time.
SCALE = np.concatenate([tone(1, pitch) for pitch in (300, 500, 700, 900, 1100)])


def heard(video):
    blocks = list(check_video(video).sound())
    return blocks[0][0], np.concatenate([samples for _, samples in blocks])


def pitches(samples):
    seconds = [samples[at : at + RATE] for at in range(0, len(samples) - RATE // 2, RATE)]
    return [int(np.abs(np.fft.rfft(second, RATE)).argmax()) for second in seconds]


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "layout"),
    [
        ("mp4", "aac", 44100, "stereo"),
        ("mp4", "aac", 48000, "5.1"),
        ("mkv", "flac", 11025, "mono"),
        ("mkv", "pcm_s16le", 37800, "5.1"),
        ("mkv", "libopus", 48000, "stereo"),
        ("avi", "mp3", 22050, "stereo"),
        ("ts", "ac3", 48000, "5.1"),
    ],
)
def test_any_form_gives_the_same_sound(tmp_path, suffix, codec, rate, layout):
    path = write_with_sound(tmp_path / f"clip.{suffix}", SCALE, codec=codec, rate=rate, layout=layout)
    start, samples = heard(path)
    assert (start, len(samples) / RATE) == pytest.approx((0, 5), abs=0.15)
    assert pitches(samples) == [300, 500, 700, 900, 1100]
    start, samples = heard(VideoSegment(path, 2, 4))
    assert (start, len(samples) / RATE) == pytest.approx((2, 2), abs=0.01)
    assert pitches(samples) == [700, 900]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(("delay", "start", "first"), [(2, 2, 300), (-2, 0, 700)])
def test_times_count_from_the_first_frame(tmp_path, suffix, delay, start, first):
    found, samples = heard(write_with_sound(tmp_path / f"clip.{suffix}", SCALE, delay=delay))
    assert (found, pitches(samples)[0]) == (pytest.approx(start, abs=0.1), first)


def test_a_clip_may_have_no_sound(tmp_path):
    assert list(check_video(write_clip(tmp_path / "mute.mp4")).sound()) == []
    late = write_with_sound(tmp_path / "late.mp4", SCALE, delay=3)
    assert list(check_video(VideoSegment(late, 0, 2)).sound()) == []


def test_damaged_sound_names_the_file(tmp_path):
    path = write_with_sound(tmp_path / "clip.mp4", noise(20), [np.zeros((16, 16, 3), np.uint8)])
    content = bytearray(path.read_bytes())
    content[10_000:30_000] = np.random.default_rng(0).bytes(20_000)
    path.write_bytes(content)
    with pytest.raises(VideoError, match=r"clip\.mp4.*its sound is damaged"):
        heard(path)


def test_the_moments_of_a_segment_are_on_the_clock_of_the_file(tmp_path):
    clip = check_video(VideoSegment(write_clip(tmp_path / "clip.mp4", 30, fps=10), 1, 99))
    moments, span = clip.moments(Sampling(fps=2))
    assert (moments, span) == (pytest.approx([1, 1.5, 2, 2.5]), pytest.approx((1, 3)))
