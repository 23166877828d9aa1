"""Telling that a device is full."""

from collections.abc import Callable
from typing import TypeVar

import torch

Value = TypeVar("Value")


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA's own libraries and MPS raise a plain ``RuntimeError``."""
    words = "out of memory" in str(error) or "_ALLOC_FAILED" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or (isinstance(error, RuntimeError) and words)


def if_it_fits(work: Callable[[], Value]) -> Value | None:
    """Return the work's result, or None if memory runs out. The tensors that its traceback held are free by then."""
    try:
        return work()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    # Those libraries cannot use what torch has reserved.
    torch.cuda.empty_cache()
    return None
