"""Sending tensors to all ranks, from wherever they lie."""

from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor
from torchmetrics.utilities.distributed import gather_all_tensors

from capmetrics_lightning.support.transfer import upload


def rank_and_size(group: Any = None) -> tuple[int, int]:
    """Return this process's rank and the number of ranks, which is 1 without ``torch.distributed``."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return 0, 1
    return distributed.get_rank(group), distributed.get_world_size(group)


def gather_from_ranks(tensor: Tensor, group: Any = None) -> list[Tensor]:
    """Return each rank's tensor, of any length, on the device of this one. Every rank must call it."""
    parts = gather_all_tensors(upload(tensor, _sending_device(tensor.device, group)), group)
    return [part.to(tensor.device) for part in parts]


def _sending_device(device: torch.device, group: Any) -> torch.device:
    # Such as "cuda:nccl" or "cpu:gloo,cuda:gloo". NCCL takes no tensor from the CPU.
    kinds = [entry.partition(":")[0] for entry in distributed.get_backend_config(group).split(",")]
    return device if device.type in kinds else torch.device(kinds[0])
