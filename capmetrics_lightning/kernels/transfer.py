"""Sending a little data to an accelerator without waiting for it."""

import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the tensor on ``device``. A plain ``to`` would first wait for all the work that is queued on a GPU."""
    if device.type == "cuda" and tensor.is_cpu and not torch.compiler.is_compiling():
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
