"""Between the host and an accelerator with few copies, since reading from a device waits for all that it has queued."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.support.memory_cache import remembered

CPU = torch.device("cpu")

_BLOCK_WORDS = 2**14
_BLOCKS_AT_ONCE = 128


def as_tensor(values: Any) -> Tensor:
    """Return a tensor as it is, and an array as a tensor on the CPU, whatever the default device."""
    return values if isinstance(values, Tensor) else torch.from_numpy(values)


def upload(values: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to a device. From the host to CUDA, that does not wait."""
    if device.type == "cuda" and values.is_cpu and not torch.compiler.is_compiling():
        return values.contiguous().pin_memory().to(device, non_blocking=True)
    return values.to(device)


def device_marker(device: torch.device) -> Tensor | None:
    """Return what stands for an accelerator in a pickle: an empty tensor, which ``map_location`` moves."""
    return None if device.type == "cpu" else torch.empty(0, device=device)


def integers(values: Sequence[int] | Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """Return a list, or a list of rows, as int64 on a device."""
    return upload(torch.tensor(values, dtype=torch.int64, device=CPU), device)


def moved(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Return the tensors on a device. Those of one type and place travel in one copy, and are views of it."""
    found = list(tensors)
    groups: dict[tuple[torch.device, torch.dtype], list[int]] = {}
    for position, tensor in enumerate(found):
        if tensor.device != device:
            groups.setdefault((tensor.device, tensor.dtype), []).append(position)
    for positions in groups.values():
        flat = [found[position].flatten() for position in positions]
        for position, part in zip(positions, upload(torch.cat(flat), device).split(list(map(len, flat))), strict=True):
            found[position] = part.view(found[position].shape)
    return found


def content_keys(tensors: Sequence[Tensor]) -> list[str]:
    """Return keys that are equal for equal tensors on one kind of device. Of an accelerator's, only sums are read."""
    contents = moved([tensor if tensor.is_cpu else block_sums(tensor) for tensor in tensors], CPU)
    keys = []
    for tensor, content in zip(tensors, contents, strict=True):
        digest = hashlib.sha256(f"{tensor.device.type} {tensor.dtype} {tensor.shape}".encode())
        digest.update(content.contiguous().numpy().data)
        keys.append(digest.hexdigest())
    return keys


def block_sums(values: Tensor) -> Tensor:
    """Return int64 ``[blocks, 2]``: two randomly weighted sums, modulo 2**64, of the words of every 64 KiB.

    Both sums of two different blocks agree for about one choice of weights in 2**64.
    """
    content, sums = values.contiguous().flatten().view(torch.uint8), []
    weights = _weights(values.device)
    for part in content.split(4 * _BLOCK_WORDS * _BLOCKS_AT_ONCE):
        padded = torch.cat([part, part.new_zeros(-len(part) % (4 * _BLOCK_WORDS))])
        sums.append((padded.view(torch.int32).view(-1, 1, _BLOCK_WORDS) * weights).sum(2))
    return sums[0] if len(sums) == 1 else torch.cat(sums)


@remembered(8)
def _weights(device: torch.device) -> Tensor:
    drawn = np.random.default_rng(0).integers(-(2**63), 2**63, (2, _BLOCK_WORDS), dtype=np.int64)
    return upload(torch.from_numpy(drawn), device)
