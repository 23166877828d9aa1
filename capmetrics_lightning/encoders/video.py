"""What every encoder of frames shares: a clip is decoded and encoded once, and its features are remembered."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.base import Encoder
from capmetrics_lightning.encoders.feature_store import FeatureFile
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.video.clips import Clip, Embeddings
from capmetrics_lightning.video.decoding import Backend, check_backend
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import Video
from capmetrics_lightning.video.prefetching import prefetch
from capmetrics_lightning.video.sampling import Sampling

Decoded = Iterable[tuple[Clip, Iterable[Tensor]]]

# Raise it whenever the same file, sampling and model start to give other features.
_VERSION = 1


class VideoEncoder(Encoder):
    """Turns clips into features, one entry a frame. ``CLIPEncoder`` documents the options."""

    is_public = True

    def __init__(
        self,
        source: Any,
        allow_untrained: bool,
        cache_dir: PathLike | None,
        cache_bytes: int,
        batch_size: int,
        decode_workers: int | None,
        video_backend: Backend,
        precision: Precision,
    ) -> None:
        self.cache_dir = None if cache_dir is None else Path(cache_dir).expanduser().resolve()
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._decode_workers = None if decode_workers is None else whole_number("decode_workers", decode_workers, 0)
        self._video_backend = check_backend(video_backend)
        super().__init__(source, allow_untrained=allow_untrained, cache_bytes=cache_bytes, precision=precision)

    def _prepare(self, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        """Turn uint8 ``[t, 3, H, W]``, on any device, into one input of the model a frame."""
        return frames.unbind()

    @abstractmethod
    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        """Return the features of each input, which may come from several clips."""

    @abstractmethod
    def _given(self, video: Embeddings, sampling: Sampling) -> Tensor | list[Tensor]:
        """Check and sample the features that the caller computed."""

    @property
    def _fingerprint(self) -> str:
        """Tells this encoder's features from those of others in the folder."""
        return f"{type(self).__name__} {self.signature}"

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Any]:
        """Return the features of each video's frames: on the host, or where the caller's embeddings lie.

        They are one tensor, or a list if the frames differ in shape. An unreadable video raises, or gives its error.
        """
        found: dict[str, Any] = {}
        missing: list[Clip] = []
        for video in videos:
            if isinstance(video, VideoError):
                if not keep_errors:
                    raise video
            elif video.memory_key not in found:
                if isinstance(video, Embeddings):
                    found[video.memory_key] = self._given(video, sampling)
                    continue
                found[video.memory_key] = features = self._find(video, sampling)
                if features is None:
                    missing.append(video)
        if missing:
            with self.shared.running_on(device):
                found |= self._encode_clips(missing, sampling, device, keep_errors)
        return [video if isinstance(video, VideoError) else found[video.memory_key] for video in videos]

    @contextmanager
    def _decoding(self, clips: list[Clip], sampling: Sampling) -> Iterator[Decoded]:
        # Another thread would not wait for the CUDA stream on which the caller makes its frames.
        workers = 0 if any(clip.is_on_device for clip in clips) else self._decode_workers
        with prefetch(clips, sampling, workers=workers, backend=self._video_backend) as decoded:
            yield decoded

    def _encode_clips(
        self, clips: list[Clip], sampling: Sampling, device: torch.device, keep_errors: bool
    ) -> dict[str, Any]:
        # Successive clips fill the same batches, and only one batch of pixels is held.
        waiting: list[Tensor] = []
        encoded: list[Tensor] = []
        places: dict[Clip, slice] = {}
        found: dict[str, Any] = {}
        with self._decoding(clips, sampling) as decoded:
            for clip, chunks in decoded:
                first = len(encoded) + len(waiting)
                try:
                    for chunk in chunks:
                        for prepared in self._prepare(chunk, device):
                            waiting.append(prepared)
                            if len(waiting) == self._batch_size:
                                encoded.extend(self.shared.to_host(self._encode_frames(waiting, device)))
                                waiting = []
                    places[clip] = slice(first, len(encoded) + len(waiting))
                except VideoError as error:
                    if not keep_errors:
                        raise
                    found[clip.memory_key] = error
        if waiting:
            encoded.extend(self.shared.to_host(self._encode_frames(waiting, device)))
        for clip, place in places.items():
            frames = encoded[place]
            features = torch.stack(frames) if len({frame.shape for frame in frames}) == 1 else frames
            self.shared.features.put(self._memory_key(clip, sampling), features, self._file(clip, sampling))
            found[clip.memory_key] = features
        return found

    def _find(self, clip: Clip, sampling: Sampling) -> Any:
        store, key = self.shared.features, self._memory_key(clip, sampling)
        # Naming the file of frames on a device reads them back.
        if clip.is_on_device and (features := store.find(key)) is not None:
            return features
        return store.find(key, self._file(clip, sampling))

    def _memory_key(self, clip: Clip, sampling: Sampling) -> Hashable:
        return clip.memory_key, sampling

    def _file(self, clip: Clip, sampling: Sampling) -> FeatureFile | None:
        if self.cache_dir is None:
            return None
        return FeatureFile(self.cache_dir, f"{self._fingerprint} {sampling} {clip.key}", "frame-features", _VERSION)


def sampled(frames: Tensor, sampling: Sampling, video: Embeddings) -> list[Tensor]:
    """Take from the features of a video's frames, without moving them. A single frame stands for any sampling."""
    if len(frames) == 1:
        return [frames[0]]
    return [frames[at] for at in sampling.positions(len(frames), str(video.name)).tolist()]
