"""Writes test clips with PyAV. A numbered frame shows its own number, so a test can tell which frames it was given."""

from fractions import Fraction

import av
import numpy as np
import pytest

BITS = 12
_QUIET = {
    "libx264": {"preset": "veryfast", "x264-params": "scenecut=0:b-adapt=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:scenecut=0"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


def numbered_frame(number, height=64, width=96):
    """RGB [H, W, 3]: the number in black and white stripes above, red at the lower left, blue at the lower right."""
    frame = np.zeros((height, width, 3), dtype=np.uint8)
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    frame[: height // 2] = 255 * bits[None, :, None]
    frame[height // 2 :, : width // 2] = (200, 40, 40)
    frame[height // 2 :, width // 2 :] = (40, 40, 200)
    return frame


def numbered_frames(count, height=64, width=96):
    return np.stack([numbered_frame(number, height, width) for number in range(count)])


def frame_numbers(frames):
    """Read the numbers back from uint8 [T, 3, H, W]."""
    frames = np.asarray(frames)
    height, width = frames.shape[2:]
    centres = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    bits = frames[:, 1, height // 4][:, centres] > 127
    return (bits @ (1 << np.arange(BITS))).tolist()


def write_clip(
    path,
    frames=30,
    *,
    fps=10,
    codec="libx264",
    keyframe_every=12,
    times=None,
    rotation=0,
    mirrored=False,
    pixel_format="yuv420p",
    codec_options=None,
    container_options=None,
):
    """Write a clip in the container that the suffix names, and return its path.

    Args:
        frames: How many numbered frames, or any RGB frames [H, W, 3].
        times: When each frame appears in seconds, for a variable frame rate.
        rotation: Degrees counter-clockwise by which a player turns the stored frames.
        mirrored: Whether a player then swaps left and right.
    """
    pictures = map(numbered_frame, range(frames)) if isinstance(frames, int) else frames
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=fps, options={**_QUIET.get(codec, {}), **(codec_options or {})})
        stream.pix_fmt = pixel_format
        stream.codec_context.gop_size = keyframe_every
        stream.codec_context.thread_count = 1
        tick = stream.codec_context.time_base = 1 / Fraction(fps) if times is None else Fraction(1, 1000)
        if rotation or mirrored:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("needs a PyAV that can write rotated clips, such as 18.1")
            stream.set_display_rotation(rotation, hflip=mirrored)
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def copy_clip(source, path, *, hide_frames=0, drop_packets=0):
    """Copy a clip's packets without encoding them again, and return the new path.

    Args:
        hide_frames: Start this many frames late, as ``ffmpeg -ss ... -c copy`` does: an MP4 keeps them, hidden.
        drop_packets: Leave out the first packets, so that those before the next keyframe cannot be decoded.
    """
    with av.open(str(source)) as original, av.open(str(path), "w") as copy:
        video = original.streams.video[0]
        stream = copy.add_stream_from_template(video)
        shift = round(hide_frames / video.average_rate / video.time_base)
        for packet in [packet for packet in original.demux(video) if packet.size][drop_packets:]:
            packet.pts -= shift
            packet.dts -= shift
            packet.stream = stream
            copy.mux(packet)
    return path


def write_audio(path):
    """Write half a second of silence with no video stream, and return the path."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), dtype=np.float32), format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
