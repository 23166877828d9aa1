"""Running a test on the CPU and, where there is one, on a GPU."""

from contextlib import contextmanager

import pytest
import torch

every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


@contextmanager
def without_waiting(device):
    """Within the block, torch raises at any operation that waits for a GPU."""
    if device != "cuda":
        yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
