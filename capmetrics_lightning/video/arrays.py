"""Tells frames from embeddings in a tensor or array, and refuses what could be either or neither."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.video.clips import Embeddings, FramesClip

_LAYOUTS = "[T, 3, H, W] or [T, H, W, 3], or [3, H, W] or [H, W, 3] for an image"
_PIXEL_REMEDY = (
    "Pass the raw frames as uint8, from before any normalisation (for floats from 0 to 1, "
    "(frames * 255).round().to(torch.uint8)), or pass the file's path. Embeddings are float [D] or [T, D]."
)


def check_array(array: Tensor | np.ndarray[Any, Any], name: str | None) -> FramesClip | Embeddings:
    """Return one sample's frames or embeddings."""
    subject = f"The video of {name}" if name else "The video"
    described = f"{subject} is {str(array.dtype).removeprefix('torch.')} of shape {list(array.shape)}"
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
    if values.ndim not in (1, 2) or _looks_like_grey_levels(values):
        raise ValueError(f"{described}, which looks like pixels whose range cannot be known. {_PIXEL_REMEDY}")
    rows = values.reshape(-1, values.shape[-1])
    if not bool(rows.isfinite().all()):
        raise ValueError(f"{described} and holds NaN or infinity. Compute these embeddings again, in float32.")
    if not bool((rows != 0).any(dim=1).all()):
        raise ValueError(
            f"{described} and holds an embedding of zeros, which has no direction. If that is padding, pass a list "
            "with each sample's own rows."
        )
    return Embeddings(name, rows)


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


def _looks_like_grey_levels(values: Tensor) -> bool:
    if values.ndim != 2 or min(values.shape) < 16:
        return False
    return bool(((values >= 0) & (values <= 255) & (values == values.round())).all() and values.max() > 1)
