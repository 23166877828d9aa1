"""Arrays that are NumPy's, or tensors once torch has been imported by someone else."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.rows import Floats

Array = Any
Kind = TypeVar("Kind")


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or ("torch" in sys.modules and sys.modules["torch"].is_tensor(value))


def to_host(values: Array) -> NDArray[Any]:
    """Return the values in NumPy, which waits for a tensor's device."""
    return values if isinstance(values, np.ndarray) else values.cpu().numpy()


def numpy_reduction(reduce: Callable[[Floats, int], Floats]) -> Callable[[Kind, int], Kind]:
    """Let a ``reduce`` that is written for NumPy take tensors too, and give the same scores to the last bit."""

    @functools.wraps(reduce)
    def for_either(totals: Any, count: int) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = reduce(to_host(totals), count)
        return scores if isinstance(totals, np.ndarray) else totals.new_tensor(scores)

    return for_either
