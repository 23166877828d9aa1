"""Makes speech, noise and music, and writes clips that have them as their sound."""

import io
import shutil
import subprocess
import wave
from fractions import Fraction

import av
import numpy as np
from scipy.signal import resample_poly

from tests.support.clips import numbered_frames
from tests.support.requirements import lacking

RATE = 16_000


def speech(text, voice="en-us"):
    if shutil.which("espeak-ng") is None:
        lacking("espeak-ng, to make speech")
    spoken = subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "--stdout", text], capture_output=True, check=True)
    with wave.open(io.BytesIO(spoken.stdout)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
        return resample_poly(samples, RATE, file.getframerate())


def tone(seconds, pitch=440):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * RATE)) / RATE)


def noise(seconds, level=0.1, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE))


def music(seconds, seed=0):
    """Plucked chords of a pentatonic scale, four to a second."""
    chords = 220 * 2 ** (np.random.default_rng(seed).choice([0, 3, 5, 7, 10, 12, 15], (round(4 * seconds), 3)) / 12)
    fading = np.exp(-np.linspace(0, 4, RATE // 4)) / 5
    return np.concatenate(
        [fading * sum(tone(0.25, pitch * n) / n for pitch in chord for n in (1, 2, 3)) for chord in chords]
    )


def write_with_sound(path, sound, frames=None, *, seconds=None, delay=0.0, rate=RATE, layout="mono", codec="aac"):
    """Write a clip and return its path. The sound starts ``delay`` seconds after the picture, or before if negative.

    The frames, RGB [H, W, 3], are spread over ``seconds``, by default to the sound's end. Without any, there are two
    numbered ones a second.
    """
    seconds = seconds or max(delay, 0) + len(sound) / RATE
    frames = numbered_frames(round(2 * seconds)) if frames is None else frames
    with av.open(str(path), "w") as container:
        pace = Fraction(len(frames) / seconds).limit_denominator(100)
        picture = container.add_stream("libx264", rate=pace, options={"preset": "ultrafast", "crf": "18"})
        picture.height, picture.width = (side // 2 * 2 for side in frames[0].shape[:2])
        track = container.add_stream(codec, rate=rate, layout=layout)
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb[: picture.height, : picture.width]))
            frame.pts = number + round(max(-delay, 0) * pace)
            container.mux(picture.encode(frame))
        container.mux(picture.encode())
        samples = resample_poly(sound, rate, RATE).astype(np.float32)
        for start in range(0, len(samples), rate):
            block = av.AudioFrame.from_ndarray(samples[None, start : start + rate], format="flt", layout="mono")
            block.sample_rate, block.time_base = rate, Fraction(1, rate)
            block.pts = start + round(max(delay, 0) * rate)
            container.mux(track.encode(block))
        container.mux(track.encode())
    return path
