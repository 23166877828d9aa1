"""One sample's video, checked but not yet decoded."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.video.decoding import Backend, check_backend, decode
from capmetrics_lightning.video.errors import Unreadable, VideoError
from capmetrics_lightning.video.images import read_image
from capmetrics_lightning.video.pyav_reader import RGBFrame, RGBFrames
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import Span
from capmetrics_lightning.video.sound import Sound, read_sound
from capmetrics_lightning.video.timeline import survey

CHUNK_FRAMES = 32
CHUNK_BYTES = 32 * 2**20


class Clip(ABC):
    """A video that has pixels.

    Attributes:
        name: The sample in words, for messages; None outside a batch.
        path: Its file or folder as the caller gave it, if it has one.
        key: Equal for clips of the same content, in any process.
        is_on_device: Whether its frames lie on an accelerator, where they stay.
    """

    key: str
    is_on_device = False

    def __init__(self, name: str | None, path: str | None) -> None:
        self.name = name
        self.path = path

    @cached_property
    def memory_key(self) -> str:
        """A key for this process, which needs no frames from an accelerator."""
        return self.key

    @abstractmethod
    def _rgb_frames(self, sampling: Sampling, backend: Backend) -> RGBFrames:
        """Yield the sampled frames one by one."""

    def frame_rate(self, sampling: Sampling) -> float | None:
        """Return how many sampled frames there are to a second, if the clip tells the time."""
        return None

    def chunks(
        self, sampling: Sampling, *, backend: Backend = "auto", chunk_frames: int = CHUNK_FRAMES
    ) -> Generator[Tensor, None, None]:
        """Yield the sampled frames as uint8 ``[t, 3, H, W]``, at most ``chunk_frames`` and about 32 MiB at a time."""
        held: list[RGBFrame] = []
        with self._naming_errors(), closing(self._rgb_frames(sampling, check_backend(backend))) as frames:
            for rgb in frames:
                if held and rgb.shape != held[0].shape:
                    yield _drain(held)
                held.append(rgb)
                if len(held) >= min(chunk_frames, CHUNK_BYTES // rgb.nbytes):
                    yield _drain(held)
        if held:
            yield _drain(held)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (Unreadable, OSError) as error:
            raise VideoError(str(error), self.path, self.name) from error


class FileClip(Clip):
    """A video file, or a stretch of one."""

    def __init__(self, name: str | None, path: str, file: Path, span: Span) -> None:
        super().__init__(name, path)
        self._file = file
        self.span = span
        self.key = _digest(f"file {span}", [_file_identity(self._file)])

    def _rgb_frames(self, sampling: Sampling, backend: Backend) -> RGBFrames:
        return decode(str(self._file), sampling, self.span, backend)

    def frame_rate(self, sampling: Sampling) -> float | None:
        timeline = survey(str(self._file)).timeline
        times = timeline.times()[timeline.choose(sampling, self.span)]
        return float((len(times) - 1) / (times[-1] - times[0])) if times[-1] > times[0] else None

    def moments(self, sampling: Sampling) -> tuple[list[float], Span]:
        """Return when each sampled frame appears, and when the clip starts and ends, on the file's clock."""
        with self._naming_errors():
            timeline = survey(str(self._file)).timeline
            times = timeline.times()
            end = min(self.span[1], float(times[-1]) + timeline.period)
            return times[timeline.choose(sampling, self.span)].tolist(), (self.span[0], end)

    def sound(self) -> Sound:
        """Yield the clip's sound in short blocks, each with its time."""
        with self._naming_errors():
            yield from read_sound(str(self._file), self.span)

    def still(self, time: float) -> "FileClip":
        """Return the clip of the one frame that is on screen then."""
        return FileClip(self.name, str(self.path), self._file, (time, time))


class ImageFilesClip(Clip):
    """A folder of frames, or a still image, which is one frame under any sampling."""

    def __init__(self, name: str | None, path: str, files: list[Path], *, is_still: bool) -> None:
        super().__init__(name, path)
        self.files = files
        self._is_still = is_still
        self.key = _digest(f"images {is_still}", map(_file_identity, files))

    def _rgb_frames(self, sampling: Sampling, backend: Backend) -> RGBFrames:
        for position in [0] if self._is_still else sampling.positions(len(self.files), self.name or str(self.path)):
            yield read_image(self.files[position])


class FramesClip(Clip):
    """Frames in memory, uint8 ``[T, 3, H, W]`` on any device. A still is one frame under any sampling."""

    def __init__(self, name: str | None, frames: Tensor, *, is_still: bool) -> None:
        super().__init__(name, None)
        self.frames = frames
        self.is_on_device = not frames.is_cpu
        self.is_still = is_still

    @cached_property
    def key(self) -> str:  # type: ignore[override]
        contents = (frame.contiguous().numpy().tobytes() for frame in self.frames.cpu())
        return _digest(f"frames {tuple(self.frames.shape)} {self.is_still}", contents)

    def chunks(
        self, sampling: Sampling, *, backend: Backend = "auto", chunk_frames: int = CHUNK_FRAMES
    ) -> Generator[Tensor, None, None]:
        if not self.is_on_device:
            yield from super().chunks(sampling, backend=backend, chunk_frames=chunk_frames)
            return
        frames, step = self._sampled(sampling), max(1, min(chunk_frames, CHUNK_BYTES // self.frames[0].nbytes))
        yield from (torch.stack(frames[start : start + step]) for start in range(0, len(frames), step))

    def _rgb_frames(self, sampling: Sampling, backend: Backend) -> RGBFrames:
        yield from (frame.permute(1, 2, 0).numpy() for frame in self._sampled(sampling))

    def _sampled(self, sampling: Sampling) -> list[Tensor]:
        positions = [0] if self.is_still else sampling.positions(len(self.frames), self.name or "the video").tolist()
        return [self.frames[position] for position in positions]


class Embeddings:
    """The features of a video's frames, computed by the caller.

    Attributes:
        name: The sample in words, for messages.
        values: Float ``[T, D]``, detached, in the caller's type and on the caller's device.
    """

    def __init__(self, name: str | None, values: Tensor) -> None:
        self.name = name
        self.values = values
        # Nothing is cached for embeddings, so they need only be known again within a batch.
        self.memory_key = f"embeddings {id(self)}"


def _drain(frames: list[RGBFrame]) -> Tensor:
    chunk = np.empty((len(frames), 3, *frames[0].shape[:2]), dtype=np.uint8)
    for frame, rgb in zip(chunk, frames, strict=True):
        frame[...] = rgb.transpose(2, 0, 1)
    frames.clear()
    return torch.from_numpy(chunk)


def _file_identity(file: Path) -> bytes:
    status = file.stat()
    return ascii((str(file), status.st_size, status.st_mtime_ns)).encode()


def _digest(kind: str, parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256(kind.encode())
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]
