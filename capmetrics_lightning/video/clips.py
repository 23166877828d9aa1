"""One sample's video, checked but not yet decoded."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.video.decoding import Backend, check_backend, decode
from capmetrics_lightning.video.errors import Unreadable, VideoError
from capmetrics_lightning.video.images import read_image
from capmetrics_lightning.video.pyav_reader import Picture, Pictures
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import Span

CHUNK_FRAMES = 32
CHUNK_BYTES = 32 * 2**20


class Clip(ABC):
    """A video that has pixels.

    Attributes:
        name: The sample in words, for messages; None outside a batch.
        path: Its file or folder as the caller gave it, if it has one.
    """

    def __init__(self, name: str | None, path: str | None) -> None:
        self.name = name
        self.path = path

    @property
    @abstractmethod
    def key(self) -> str:
        """Equal for clips of the same content, in any process."""

    @abstractmethod
    def _pictures(self, sampling: Sampling, backend: Backend) -> Pictures:
        """Yield the sampled frames one by one."""

    def chunks(
        self, sampling: Sampling, *, backend: Backend = "auto", chunk_frames: int = CHUNK_FRAMES
    ) -> Generator[Tensor, None, None]:
        """Yield the sampled frames as uint8 ``[t, 3, H, W]``, at most ``chunk_frames`` and about 32 MiB at a time."""
        held: list[Picture] = []
        try:
            with closing(self._pictures(sampling, check_backend(backend))) as pictures:
                for picture in pictures:
                    if held and picture.shape != held[0].shape:
                        yield _drain(held)
                    held.append(picture)
                    if len(held) >= min(chunk_frames, CHUNK_BYTES // picture.nbytes):
                        yield _drain(held)
        except (Unreadable, OSError) as error:
            raise VideoError(str(error), self.path, self.name) from error
        if held:
            yield _drain(held)


class FileClip(Clip):
    """A video file, or a stretch of one."""

    def __init__(self, name: str | None, path: str, file: Path, span: Span) -> None:
        super().__init__(name, path)
        self._file = file
        self._span = span
        self._key = _digest(f"file {span}", [_file_identity(self._file)])

    @property
    def key(self) -> str:
        return self._key

    def _pictures(self, sampling: Sampling, backend: Backend) -> Pictures:
        return decode(str(self._file), sampling, self._span, backend)


class ImageFilesClip(Clip):
    """A folder of frames, or a still image, which is one frame under any sampling."""

    def __init__(self, name: str | None, path: str, files: list[Path], *, is_still: bool) -> None:
        super().__init__(name, path)
        self._files = files
        self._is_still = is_still
        self._key = _digest(f"images {is_still}", map(_file_identity, files))

    @property
    def key(self) -> str:
        return self._key

    def _pictures(self, sampling: Sampling, backend: Backend) -> Pictures:
        for position in [0] if self._is_still else sampling.positions(len(self._files), self.name or str(self.path)):
            yield read_image(self._files[position])


class FramesClip(Clip):
    """Frames in memory, uint8 ``[T, 3, H, W]`` on any device. A still is one frame under any sampling."""

    def __init__(self, name: str | None, frames: Tensor, *, is_still: bool) -> None:
        super().__init__(name, None)
        self._frames = frames
        self._is_still = is_still

    @cached_property
    def key(self) -> str:
        contents = (frame.cpu().contiguous().numpy().tobytes() for frame in self._frames)
        return _digest(f"frames {tuple(self._frames.shape)} {self._is_still}", contents)

    def _pictures(self, sampling: Sampling, backend: Backend) -> Pictures:
        for position in [0] if self._is_still else sampling.positions(len(self._frames), self.name or "the video"):
            yield self._frames[int(position)].permute(1, 2, 0).cpu().numpy()


class Embeddings:
    """The features of a video's frames, computed by the caller.

    Attributes:
        name: The sample in words, for messages.
        values: Float ``[T, D]``, detached, in the caller's type and on the caller's device.
    """

    def __init__(self, name: str | None, values: Tensor) -> None:
        self.name = name
        self.values = values

    @cached_property
    def key(self) -> str:
        """Equal for equal values."""
        return _digest(f"embeddings {tuple(self.values.shape)}", [self.values.cpu().double().numpy().tobytes()])


def _drain(pictures: list[Picture]) -> Tensor:
    chunk = np.empty((len(pictures), 3, *pictures[0].shape[:2]), dtype=np.uint8)
    for frame, picture in zip(chunk, pictures, strict=True):
        frame[...] = picture.transpose(2, 0, 1)
    pictures.clear()
    return torch.from_numpy(chunk)


def _file_identity(file: Path) -> bytes:
    status = file.stat()
    return ascii((str(file), status.st_size, status.st_mtime_ns)).encode()


def _digest(kind: str, parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256(kind.encode())
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]
