"""Image preprocessing as tensor operations that give Pillow's pixels exactly, on any device.

Pillow resizes in fixed point, across and then down, and rounds to bytes after each pass. Float64 holds all of those
integers exactly, so two matrix products reproduce it. torch's own bicubic resize differs by device.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.transfer import CPU, upload

OPENAI_MEAN = (0.48145466, 0.4578275, 0.40821073)
OPENAI_STD = (0.26862954, 0.26130258, 0.27577711)
NORMALIZATIONS = {
    "openai": (OPENAI_MEAN, OPENAI_STD),
    "half": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}

# Pillow's numbers for its filters.
BILINEAR, BICUBIC = 2, 3
_FIXED_POINT_ONE = 1 << 22
# An output pixel depends on few input pixels, so narrow bands skip most of the zeros in the matrix.
_BAND = 32
_VALUES_AT_ONCE = 2**24


@dataclass(frozen=True)
class Preprocessing:
    """CLIP's: a bicubic resize of the short side to ``size``, a square crop from the centre, and normalisation."""

    size: int
    mean: tuple[float, ...] = OPENAI_MEAN
    std: tuple[float, ...] = OPENAI_STD

    def crop(self, frames: Tensor, device: torch.device) -> Tensor:
        """Turn uint8 ``[T, 3, H, W]`` into uint8 ``[T, 3, size, size]`` on ``device``."""
        height, width = frames.shape[-2:]
        if height == width == self.size:
            return upload(frames, device)
        short = min(height, width)
        resized = int(self.size * height / short), int(self.size * width / short)
        return resize_like_pillow(frames, resized, (self.size, self.size), device)


@dataclass(frozen=True)
class Squashing(Preprocessing):
    """SigLIP's: the whole image is resized to a square, whatever its shape."""

    resample: int = BICUBIC

    def crop(self, frames: Tensor, device: torch.device) -> Tensor:
        square = self.size, self.size
        if frames.shape[-2:] == square:
            return upload(frames, device)
        height, width = frames.shape[-2:]
        # Pillow 13 resizes a tall image down before across, which rounds differently.
        if height - self.size > max(0, 2 * (width - self.size)):
            return resize_like_pillow(frames.mT, square, square, device, self.resample).mT
        return resize_like_pillow(frames, square, square, device, self.resample)


@dataclass(frozen=True)
class Pixels:
    """The settings in another model's ``preprocessor_config.json``. ``resample`` numbers a filter of Pillow."""

    size: int
    resample: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, stored: Mapping[str, Any], location: str) -> "Pixels":
        size = stored.get("size")
        size = size.get("shortest_edge") if isinstance(size, Mapping) else size
        steps = [stored.get(step, True) for step in ("do_resize", "do_rescale", "do_normalize")]
        if not (isinstance(size, int) and all(steps) and {"image_mean", "image_std"} <= stored.keys()):
            raise ValueError(
                f"The image processor of {location} must resize the shortest edge, rescale and normalize. Save "
                "the one that the model was trained with beside it."
            )
        return cls(size, stored.get("resample", BICUBIC), tuple(stored["image_mean"]), tuple(stored["image_std"]))

    def resize(self, frame: Tensor, height: int, width: int) -> Tensor:
        """Resize uint8 ``[3, H, W]`` where it lies. Filters other than the bicubic one run on the host."""
        if not frame.is_cpu and self.resample == BICUBIC:
            return resize_like_pillow(frame[None], (height, width), (height, width), frame.device)[0]
        image = import_extra("PIL.Image", "clip").fromarray(frame.cpu().permute(1, 2, 0).contiguous().numpy())
        return torch.from_numpy(np.array(image.resize((width, height), self.resample))).permute(2, 0, 1).contiguous()


def normalized(images: Tensor, settings: Preprocessing | Pixels) -> Tensor:
    """Turn uint8 ``[T, 3, H, W]`` into a model's float32 input."""
    numbers = torch.tensor([settings.mean, settings.std], dtype=torch.float32, device=CPU)
    mean, std = upload(numbers, images.device)[..., None, None]
    return images.float().div_(255).sub_(mean).div_(std)


def resize_like_pillow(
    frames: Tensor, resized: tuple[int, int], kept: tuple[int, int], device: torch.device, resample: int = BICUBIC
) -> Tensor:
    """Resize uint8 ``[T, 3, H, W]`` to a height and width, and keep the middle."""
    # MPS has no float64.
    work_device = CPU if device.type == "mps" else device
    parts = []
    for part in frames.split(max(1, _VALUES_AT_ONCE // frames[0].numel())):
        across = _resize_rows(upload(part, work_device), resized[1], kept[1], resample)
        parts.append(_resize_rows(across.mT, resized[0], kept[0], resample).mT)
    return torch.cat(parts).to(device)


def _resize_rows(pixels: Tensor, resized: int, kept: int, resample: int) -> Tensor:
    """Resize the last axis to ``resized`` and keep the middle ``kept``."""
    parts = []
    for first, weights in _bands(pixels.shape[-1], resized, kept, resample, pixels.device):
        band = pixels[..., first : first + len(weights)].to(torch.float64, memory_format=torch.contiguous_format)
        parts.append((band @ weights).add_(0.5).clamp_(0, 255).to(torch.uint8))
    return torch.cat(parts, dim=-1)


@remembered(64)
def _bands(length: int, resized: int, kept: int, resample: int, device: torch.device) -> list[tuple[int, Tensor]]:
    """Return, for each run of output pixels, its first input pixel and its weights ``[inputs, outputs]``."""
    scale = length / resized
    stretch = max(scale, 1.0)
    # Python's rounding to even is that of torchvision's centre crop.
    centres = (np.arange(kept) + round((resized - kept) / 2) + 0.5) * scale
    distance = np.abs((np.arange(length)[:, None] - centres + 0.5) * (1 / stretch))
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    cubic = np.select([distance < 1, distance < 2], [near, far])
    weights = cubic if resample == BICUBIC else np.maximum(1 - distance, 0)
    weights /= weights.sum(0)
    weights = np.trunc(weights * _FIXED_POINT_ONE + np.copysign(0.5, weights)) / _FIXED_POINT_ONE
    bands = []
    for start in range(0, kept, _BAND):
        band = weights[:, start : start + _BAND]
        used = np.flatnonzero(band.any(1))
        bands.append((int(used[0]), upload(torch.from_numpy(band[used[0] : used[-1] + 1].copy()), device)))
    return bands
