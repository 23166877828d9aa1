"""What every encoder of frames shares: a clip is decoded and encoded once, and its features are remembered."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from capmetrics_lightning.encoders.feature_cache import FeatureFolder
from capmetrics_lightning.encoders.shared import SharedBackbone
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.video import (
    Backend,
    Clip,
    Embeddings,
    Sampling,
    Video,
    VideoError,
    check_backend,
    prefetch,
)

Features = TypeVar("Features", Tensor, list[Tensor])
Decoded = Iterator[tuple[Clip, Iterator[Tensor]]]


class VideoEncoder(ABC, Generic[Features]):
    """Turns clips into features, one entry a frame. A subclass sets ``shared`` and then calls ``refresh``.

    ``CLIPEncoder`` documents the options.
    """

    shared: SharedBackbone[Any]

    def __init__(
        self,
        *,
        cache_dir: PathLike | None = None,
        cache_bytes: int = 2**31,
        batch_size: int = 64,
        decode_workers: int | None = None,
        video_backend: Backend = "auto",
    ) -> None:
        self._folder = None if cache_dir is None else FeatureFolder(Path(cache_dir).expanduser().resolve())
        self._cache_bytes = whole_number("cache_bytes", cache_bytes, 0)
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._decode_workers = None if decode_workers is None else whole_number("decode_workers", decode_workers, 0)
        self._video_backend = check_backend(video_backend)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments with which another encoder runs and caches as this one does."""
        return {
            "cache_dir": self._folder.folder if self._folder else None,
            "cache_bytes": self._cache_bytes,
            "batch_size": self._batch_size,
            "decode_workers": self._decode_workers,
            "video_backend": self._video_backend,
        }

    @property
    @abstractmethod
    def signature(self) -> dict[str, Any]:
        """All that the features depend on. It holds no path, since paths differ between machines."""

    @abstractmethod
    def _prepare(self, backbone: Any, frames: Tensor, device: torch.device) -> Iterable[Any]:
        """Turn uint8 ``[t, 3, H, W]`` on the CPU into one input of the model a frame."""

    @abstractmethod
    def _encode_frames(self, backbone: Any, inputs: list[Any], device: torch.device) -> Iterable[Tensor]:
        """Return the features of each input, which may come from several clips, on the CPU."""

    @abstractmethod
    def _given(self, video: Embeddings, sampling: Sampling) -> Features:
        """Check and sample the features that the caller computed."""

    @abstractmethod
    def _joined(self, frames: Sequence[Tensor]) -> Features:
        """Return a clip's features in memory of their own: views would keep a whole batch alive."""

    @abstractmethod
    def _file_key(self, clip: Clip, sampling: Sampling) -> str:
        """Name a clip's features in the folder, which other models share."""

    def _memory_key(self, clip: Clip, sampling: Sampling) -> Hashable:
        return clip.key, sampling

    def refresh(self) -> None:
        """Catch up with a model that the user holds. Call it once before the encoding of each batch."""
        self.shared.refresh()
        self.shared.allow_memory(self._cache_bytes)

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Features | VideoError]:
        """Return the features of each video's frames on the CPU. An unreadable video raises, or gives its error."""
        found: dict[str, Features | VideoError] = {}
        missing: dict[str, Clip] = {}
        for video in videos:
            if isinstance(video, VideoError):
                if not keep_errors:
                    raise video
            elif video.key not in found and video.key not in missing:
                if isinstance(video, Embeddings):
                    found[video.key] = self._given(video, sampling)
                elif (features := self._recall(video, sampling)) is not None:
                    found[video.key] = features
                else:
                    missing[video.key] = video
        if missing:
            with self.shared.running_on(device) as backbone:
                found |= self._encode_clips(backbone, list(missing.values()), sampling, device, keep_errors)
        return [video if isinstance(video, VideoError) else found[video.key] for video in videos]

    @contextmanager
    def _decoding(self, clips: list[Clip], sampling: Sampling) -> Iterator[Decoded]:
        with prefetch(clips, sampling, workers=self._decode_workers, backend=self._video_backend) as decoded:
            yield decoded

    def _encode_clips(
        self, backbone: Any, clips: list[Clip], sampling: Sampling, device: torch.device, keep_errors: bool
    ) -> dict[str, Features | VideoError]:
        # Successive clips fill the same batches, and only one batch of pixels is held.
        waiting: list[Any] = []
        encoded: list[Tensor] = []
        places: dict[Clip, slice] = {}
        found: dict[str, Features | VideoError] = {}
        with self._decoding(clips, sampling) as decoded:
            for clip, chunks in decoded:
                first = len(encoded) + len(waiting)
                try:
                    for chunk in chunks:
                        for prepared in self._prepare(backbone, chunk, device):
                            waiting.append(prepared)
                            if len(waiting) == self._batch_size:
                                encoded.extend(self._encode_frames(backbone, waiting, device))
                                waiting = []
                    places[clip] = slice(first, len(encoded) + len(waiting))
                except VideoError as error:
                    if not keep_errors:
                        raise
                    found[clip.key] = error
        if waiting:
            encoded.extend(self._encode_frames(backbone, waiting, device))
        for clip, place in places.items():
            features = found[clip.key] = self._joined(encoded[place])
            self._remember(clip, sampling, features)
            self._store(clip, sampling, features)
        return found

    def _recall(self, clip: Clip, sampling: Sampling) -> Features | None:
        features: Features | None = self.shared.lasting.get(self._memory_key(clip, sampling))
        if self._folder:
            key = self._file_key(clip, sampling)
            if features is None:
                with torch.inference_mode(False):
                    if (stored := self._folder.get(key)) is not None:
                        features = self._joined(stored.unbind())
                        self._remember(clip, sampling, features)
            elif key not in self._folder:
                # Another encoder of this model, without a folder, came first.
                self._store(clip, sampling, features)
        return features

    def _remember(self, clip: Clip, sampling: Sampling, features: Features) -> None:
        self.shared.lasting.put(self._memory_key(clip, sampling), features, sum(frame.nbytes for frame in features))

    def _store(self, clip: Clip, sampling: Sampling, features: Features) -> None:
        if self._folder and len({frame.shape for frame in features}) == 1:
            self._folder.put(self._file_key(clip, sampling), torch.stack(list(features)))
