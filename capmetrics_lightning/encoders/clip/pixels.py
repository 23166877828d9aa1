"""CLIP's image preprocessing as tensor operations that give Pillow's pixels exactly, on any device.

Pillow resizes in fixed point, across and then down, and rounds to bytes after each pass. Float64 holds all of those
integers exactly, so two matrix products reproduce it. torch's own bicubic resize differs by device.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

OPENAI_MEAN = (0.48145466, 0.4578275, 0.40821073)
OPENAI_STD = (0.26862954, 0.26130258, 0.27577711)

_FIXED_POINT_ONE = 1 << 22
# An output pixel depends on few input pixels, so narrow bands skip most of the zeros in the matrix.
_BAND = 32
_VALUES_AT_ONCE = 2**24


@dataclass(frozen=True)
class Preprocessing:
    """A bicubic resize of the short side to ``size``, a square crop from the centre, and normalisation."""

    size: int
    mean: tuple[float, ...] = OPENAI_MEAN
    std: tuple[float, ...] = OPENAI_STD

    def crop(self, frames: Tensor, device: torch.device) -> Tensor:
        """Turn uint8 ``[T, 3, H, W]`` into uint8 ``[T, 3, size, size]`` on ``device``."""
        height, width = frames.shape[-2:]
        if height == width == self.size:
            return frames.to(device)
        short = min(height, width)
        # MPS has no float64.
        work_device = torch.device("cpu") if device.type == "mps" else device
        crops = []
        for part in frames.split(max(1, _VALUES_AT_ONCE // (3 * height * width))):
            across = _resize_rows(part.to(work_device), int(self.size * width / short), self.size)
            crops.append(_resize_rows(across.mT, int(self.size * height / short), self.size).mT)
        return torch.cat(crops).to(device)

    def normalize(self, crops: Tensor) -> Tensor:
        """Turn uint8 crops into the model's float32 input."""
        mean, std = torch.tensor([self.mean, self.std], dtype=torch.float32, device=crops.device)[..., None, None]
        return crops.float().div_(255).sub_(mean).div_(std)


def _resize_rows(pixels: Tensor, resized: int, kept: int) -> Tensor:
    """Resize the last axis to ``resized`` and keep the middle ``kept``."""
    parts = []
    for first, weights in _bands(pixels.shape[-1], resized, kept, pixels.device):
        band = pixels[..., first : first + len(weights)].to(torch.float64, memory_format=torch.contiguous_format)
        parts.append((band @ weights).add_(0.5).clamp_(0, 255).to(torch.uint8))
    return torch.cat(parts, dim=-1)


@lru_cache(maxsize=64)
def _bands(length: int, resized: int, kept: int, device: torch.device) -> list[tuple[int, Tensor]]:
    """Return, for each run of output pixels, its first input pixel and its weights ``[inputs, outputs]``."""
    scale = length / resized
    stretch = max(scale, 1.0)
    # Python's rounding to even is that of torchvision's centre crop.
    centres = (np.arange(kept) + round((resized - kept) / 2) + 0.5) * scale
    distance = np.abs((np.arange(length)[:, None] - centres + 0.5) * (1 / stretch))
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    weights = np.select([distance < 1, distance < 2], [near, far])
    weights /= weights.sum(0)
    weights = np.trunc(weights * _FIXED_POINT_ONE + np.copysign(0.5, weights)) / _FIXED_POINT_ONE
    bands = []
    for start in range(0, kept, _BAND):
        band = weights[:, start : start + _BAND]
        used = np.flatnonzero(band.any(1))
        bands.append((int(used[0]), torch.from_numpy(band[used[0] : used[-1] + 1].copy()).to(device)))
    return bands
