"""Encoders for metrics that are defined on one image, and the features that their users computed themselves."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.feature_store import entry_bytes
from capmetrics_lightning.encoders.video import Decoded, VideoEncoder, sampled
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.transfer import CPU, moved
from capmetrics_lightning.video.clips import Clip, Embeddings
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import Video
from capmetrics_lightning.video.sampling import Sampling

# Metrics with different models take the same frames one after the other.
_decoded: MemoryCache[Hashable, list[Tensor]] = MemoryCache(2**28, entry_bytes)
_MOST_BYTES_OF_A_CLIP = 2**25


class ImageEncoder(VideoEncoder):
    """Gives a list for each video, with one tensor a frame, of any shape."""

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Any]:
        found = super().encode_videos(videos, sampling, device, keep_errors=keep_errors)
        # Samples of one video get the very same frames, by which a joint model knows to look at them once.
        frames = {id(features): list(features) for features in found if isinstance(features, Tensor)}
        return [frames.get(id(features), features) for features in found]

    def _given(self, video: Embeddings, sampling: Sampling) -> list[Tensor]:
        raise ValueError(
            f"The embeddings of {video.name} have {video.values.shape[-1]} dimensions, but {type(self).__name__} "
            "needs pixels. Pass the video itself, or see the metric's options for features of your own."
        )

    @contextmanager
    def _decoding(self, clips: list[Clip], sampling: Sampling) -> Iterator[Decoded]:
        caches = self._cache_bytes > 0
        known = {clip: chunks for clip in clips if caches and (chunks := _decoded.find((clip.memory_key, sampling)))}
        with super()._decoding([clip for clip in clips if clip not in known], sampling) as decoded:
            fresh = ((clip, _caching(clip, sampling, chunks) if caches else chunks) for clip, chunks in decoded)
            yield chain(known.items(), fresh)


class GivenFeatures:
    """Stands where an encoder would, for users who bring the features. One frame's have ``axes`` axes."""

    def __init__(self, axes: int, signature: dict[str, Any]) -> None:
        self.axes = axes
        self.signature = signature

    def refresh(self) -> None:
        """Do nothing: there is no model."""

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[list[Tensor] | VideoError]:
        """Return the sampled features of each video. Nothing is read, so no new error arises."""
        for video in videos:
            if isinstance(video, Clip):
                raise ValueError(
                    f"The video of {video.name} is pixels, but the metric was set up for features of your own and "
                    "has no model to encode it. Pass its features as floats."
                )
        # Features on the host stay there, since fitting holds those of a whole data set.
        are_on_host = all(video.values.is_cpu for video in videos if isinstance(video, Embeddings))
        place = CPU if are_on_host else device
        return [
            moved(given_frames(video, sampling, self.axes), place) if isinstance(video, Embeddings) else video  # type: ignore[misc]
            for video in videos
        ]


def given_frames(video: Embeddings, sampling: Sampling, axes: int) -> list[Tensor]:
    """Sample the caller's features, as float32. One frame's have ``axes`` axes, and a clip's one more."""
    values = video.values.float()
    if values.ndim not in (axes, axes + 1):
        raise ValueError(
            f"The features of {video.name} have the shape {list(values.shape)}. Those of an image have {axes} axes, "
            "and those of a clip have one more, in front, for its frames."
        )
    return sampled(values[None] if values.ndim == axes else values, sampling, video)


def _caching(clip: Clip, sampling: Sampling, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
    """Pass the chunks on, and remember them if the clip comes from a file, ends well and is small."""
    kept, size = [], 0
    for chunk in chunks:
        size += chunk.nbytes
        if size <= _MOST_BYTES_OF_A_CLIP:
            kept.append(chunk)
        yield chunk
    if clip.path is not None and size <= _MOST_BYTES_OF_A_CLIP:
        _decoded.put_many({(clip.memory_key, sampling): kept})
