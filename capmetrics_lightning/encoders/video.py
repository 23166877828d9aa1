"""What every encoder of frames shares: a clip is decoded and encoded once, and its features are remembered."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor

from capmetrics_lightning.encoders.feature_folder import FeatureFolder
from capmetrics_lightning.encoders.holder import Encoder, Loaded, Source
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike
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


class VideoEncoder(Encoder[Loaded], ABC, Generic[Loaded, Features]):
    """Turns clips into features, one entry a frame. ``CLIPEncoder`` documents the options."""

    def __init__(
        self,
        source: Source[Loaded],
        allow_untrained: bool,
        cache_dir: PathLike | None,
        cache_bytes: int,
        batch_size: int,
        decode_workers: int | None,
        video_backend: Backend,
    ) -> None:
        self.cache_dir = None if cache_dir is None else Path(cache_dir).expanduser().resolve()
        self._folder = None if self.cache_dir is None else FeatureFolder(self.cache_dir)
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._decode_workers = None if decode_workers is None else whole_number("decode_workers", decode_workers, 0)
        self._video_backend = check_backend(video_backend)
        super().__init__(source, allow_untrained=allow_untrained, cache_bytes=cache_bytes)

    def _prepare(self, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        """Turn uint8 ``[t, 3, H, W]``, on any device, into one input of the model a frame."""
        return frames.unbind()

    @abstractmethod
    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        """Return the features of each input, which may come from several clips."""

    @abstractmethod
    def _given(self, video: Embeddings, sampling: Sampling) -> Features:
        """Check and sample the features that the caller computed."""

    @abstractmethod
    def _joined(self, frames: Sequence[Tensor]) -> Features:
        """Return a clip's features in the form that its metrics take."""

    @property
    def _fingerprint(self) -> str:
        """Tells this encoder's features from those of others in the folder."""
        return f"{type(self).__name__} {self.signature}"

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Features | VideoError]:
        """Return the features of each video's frames: on the host, or where the caller's embeddings lie.

        An unreadable video raises, or gives its error.
        """
        found: dict[str, Features | VideoError] = {}
        missing: dict[str, Clip] = {}
        for video in videos:
            if isinstance(video, VideoError):
                if not keep_errors:
                    raise video
            elif video.memory_key not in found and video.memory_key not in missing:
                if isinstance(video, Embeddings):
                    found[video.memory_key] = self._given(video, sampling)
                elif (features := self._recall(video, sampling)) is not None:
                    found[video.memory_key] = features
                else:
                    missing[video.memory_key] = video
        if missing:
            with self.shared.running_on(device):
                found |= self._encode_clips(list(missing.values()), sampling, device, keep_errors)
        return [video if isinstance(video, VideoError) else found[video.memory_key] for video in videos]

    @contextmanager
    def _decoding(self, clips: list[Clip], sampling: Sampling) -> Iterator[Decoded]:
        # Another thread would not wait for the CUDA stream on which the caller makes its frames.
        workers = 0 if any(clip.is_on_device for clip in clips) else self._decode_workers
        with prefetch(clips, sampling, workers=workers, backend=self._video_backend) as decoded:
            yield decoded

    def _encode_clips(
        self, clips: list[Clip], sampling: Sampling, device: torch.device, keep_errors: bool
    ) -> dict[str, Features | VideoError]:
        # Successive clips fill the same batches, and only one batch of pixels is held.
        waiting: list[Tensor] = []
        encoded: list[Tensor] = []
        places: dict[Clip, slice] = {}
        found: dict[str, Features | VideoError] = {}
        with self._decoding(clips, sampling) as decoded:
            for clip, chunks in decoded:
                first = len(encoded) + len(waiting)
                try:
                    for chunk in chunks:
                        for prepared in self._prepare(chunk, device):
                            waiting.append(prepared)
                            if len(waiting) == self._batch_size:
                                encoded.extend(self.backbone.read(self._encode_frames(waiting, device)))
                                waiting = []
                    places[clip] = slice(first, len(encoded) + len(waiting))
                except VideoError as error:
                    if not keep_errors:
                        raise
                    found[clip.memory_key] = error
        if waiting:
            encoded.extend(self.backbone.read(self._encode_frames(waiting, device)))
        for clip, place in places.items():
            features = found[clip.memory_key] = self._joined(encoded[place])
            self._remember(clip, sampling, features)
        return found

    def _recall(self, clip: Clip, sampling: Sampling) -> Features | None:
        features: Features | None = self.backbone.lasting.find(self._memory_key(clip, sampling))
        if features is not None:
            # Another encoder of this model, without a folder, may have come first. Asking would read back frames.
            if self._folder and not clip.is_on_device and self._file_key(clip, sampling) not in self._folder:
                self._remember(clip, sampling, features)
        elif self._folder:
            with torch.inference_mode(False):
                if (stored := self._folder.get(self._file_key(clip, sampling))) is not None:
                    features = self._joined(stored.unbind())
                    self.backbone.lasting.put_many({self._memory_key(clip, sampling): features})
        return features

    def _remember(self, clip: Clip, sampling: Sampling, features: Features) -> None:
        self.backbone.lasting.put_many({self._memory_key(clip, sampling): features})
        if self._folder and len({frame.shape for frame in features}) == 1:
            self._folder.put(self._file_key(clip, sampling), torch.stack(list(features)))

    def _memory_key(self, clip: Clip, sampling: Sampling) -> Hashable:
        return clip.memory_key, sampling

    def _file_key(self, clip: Clip, sampling: Sampling) -> str:
        return f"{self._fingerprint} {sampling} {clip.key}"


def sampled(frames: Tensor, sampling: Sampling, video: Embeddings) -> list[Tensor]:
    """Take from the features of a video's frames, without moving them. A single frame stands for any sampling."""
    return (
        [frames[0]]
        if len(frames) == 1
        else [frames[at] for at in sampling.positions(len(frames), str(video.name)).tolist()]
    )
