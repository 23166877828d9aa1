"""Sending tensors to all ranks, from wherever they lie."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor
from torchmetrics.utilities.distributed import gather_all_tensors

from capmetrics_lightning.support.transfer import integers, upload


def rank_and_size(group: Any = None) -> tuple[int, int]:
    """Return this process's rank and the number of ranks, which is 1 without ``torch.distributed``."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return 0, 1
    return distributed.get_rank(group), distributed.get_world_size(group)


def gather_from_ranks(tensor: Tensor, group: Any = None) -> list[Tensor]:
    """Return each rank's tensor, of any length, on the device of this one. Every rank must call it."""
    parts = gather_all_tensors(upload(tensor, _sending_device(tensor.device, group)), group)
    return [part.to(tensor.device) for part in parts]


def gather_together(tensors: Sequence[Tensor], group: Any = None) -> list[list[Tensor]]:
    """Return ``gather_from_ranks`` of each of these flat tensors, in two collectives instead of three for each."""
    device, ranks = _sending_device(tensors[0].device, group), range(distributed.get_world_size(group))

    def exchanged(own: Tensor) -> list[Tensor]:
        received = [torch.empty_like(own) for _ in ranks]
        distributed.all_gather(received, own, group)
        return received

    lengths = torch.stack(exchanged(integers(list(map(len, tensors)), device))).tolist()
    # Each tensor has a slot of whole int64, as long as the longest rank needs.
    slots = [max(row[place] for row in lengths) * tensor.itemsize // 8 + 1 for place, tensor in enumerate(tensors)]
    message = torch.empty(sum(slots), dtype=torch.int64, device=device)
    for slot, tensor in zip(message.split(slots), tensors, strict=True):
        slot.view(tensor.dtype)[: len(tensor)] = tensor
    messages = [received.split(slots) for received in exchanged(message)]
    return [
        [messages[rank][place].view(tensor.dtype)[: lengths[rank][place]].to(tensor.device) for rank in ranks]
        for place, tensor in enumerate(tensors)
    ]


def _sending_device(device: torch.device, group: Any) -> torch.device:
    # Such as "cuda:nccl" or "cpu:gloo,cuda:gloo". NCCL takes no tensor from the CPU.
    kinds = [entry.partition(":")[0] for entry in distributed.get_backend_config(group).split(",")]
    return device if device.type in kinds else torch.device(kinds[0])
