"""Tells frames from embeddings in a tensor or array, and refuses what could be either or neither."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.support.transfer import CPU, content_keys, moved
from capmetrics_lightning.video.clips import Embeddings, FramesClip

_LAYOUTS = "[T, 3, H, W] or [T, H, W, 3], or [3, H, W] or [H, W, 3] for an image"
_PIXEL_REMEDY = (
    "Pass the raw frames as uint8, from before any normalisation (for floats from 0 to 1, "
    "(frames * 255).round().to(torch.uint8)), or pass the file's path. Embeddings are float [D] or [T, D]."
)
_LIKE_PIXELS = f"which looks like pixels whose range cannot be known. {_PIXEL_REMEDY}"


def check_array(array: Tensor | np.ndarray[Any, Any], name: str | None) -> FramesClip | Embeddings:
    """Return one sample's frames or embeddings, by their type and shape. ``check_values`` does the rest."""
    described = _described(array, name)
    if isinstance(array, np.ndarray):
        if array.dtype not in (np.uint8, np.float16, np.float32, np.float64):
            raise TypeError(f"{described}. {_PIXEL_REMEDY}")
        # torch takes neither read-only memory nor the negative strides of frames[..., ::-1].
        is_shareable = array.flags.writeable and all(stride >= 0 for stride in array.strides)
        array = torch.from_numpy(array if is_shareable else array.copy())
    values = array.detach().as_subclass(Tensor)
    if values.numel() == 0:
        raise ValueError(f"{described}, which is empty. Pass at least one frame.")
    if values.dtype == torch.uint8:
        return FramesClip(name, _channels_first(values, described), is_still=values.ndim == 3)
    if not values.is_floating_point():
        raise TypeError(f"{described}. {_PIXEL_REMEDY}")
    if values.ndim not in (1, 2):
        raise ValueError(f"{described}, {_LIKE_PIXELS}")
    return Embeddings(name, values.reshape(-1, values.shape[-1]))


def check_values(videos: Sequence[Any]) -> None:
    """Check the embeddings that ``check_array`` gave, and name its frames on a device, with one wait for each kind."""
    clips = [video for video in videos if isinstance(video, FramesClip) and video.is_on_device]
    for clip, key in zip(clips, content_keys([clip.frames for clip in clips]), strict=True):
        clip.memory_key = f"{key} {clip.is_still}"
    embeddings = [video for video in videos if isinstance(video, Embeddings)]
    peaks = [video.values.abs().amax(1) for video in embeddings]
    found = moved(peaks + [_grey_levels(video.values) for video in embeddings], CPU)
    for video, of_rows, is_grey in zip(embeddings, found, found[len(peaks) :], strict=False):
        described = _described(video.values, video.name)
        if is_grey and of_rows.max() > 1:
            raise ValueError(f"{described}, {_LIKE_PIXELS}")
        if not of_rows.isfinite().all():
            raise ValueError(f"{described} and holds NaN or infinity. Compute these embeddings again, in float32.")
        if not of_rows.all():
            raise ValueError(
                f"{described} and holds an embedding of zeros, which has no direction. If that is padding, pass a "
                "list with each sample's own rows."
            )


def _described(array: Tensor | np.ndarray[Any, Any], name: str | None) -> str:
    subject = f"The video of {name}" if name else "The video"
    return f"{subject} is {str(array.dtype).removeprefix('torch.')} of shape {list(array.shape)}"


def _channels_first(frames: Tensor, described: str) -> Tensor:
    if frames.ndim not in (3, 4):
        raise ValueError(f"{described}, but one sample's frames are {_LAYOUTS}. Pass one such entry a sample.")
    is_first, is_last = frames.shape[-3] == 3, frames.shape[-1] == 3
    if is_first and is_last:
        raise ValueError(f"{described}, so its channels could be first or last. Pass PIL images, or larger frames.")
    if not is_first and not is_last:
        raise ValueError(
            f"{described}, but frames are RGB as {_LAYOUTS}. Turn [3, T, H, W] with transpose(0, 1), repeat a grey "
            "channel three times, and drop an alpha channel."
        )
    frames = frames if frames.ndim == 4 else frames[None]
    return frames if is_first else frames.permute(0, 3, 1, 2)


def _grey_levels(values: Tensor) -> Tensor:
    """Return 1 if the values could be those of a grey image, else 0. In their type, it travels with their peaks."""
    if min(values.shape) < 16:
        return torch.zeros((), device=CPU)
    return (values == values.round().clamp(0, 255)).all().to(values.dtype)
