"""Running a frozen model with fewer bits, where the user asks for it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, get_args

import torch
from torch import nn

from capmetrics_lightning.encoders.isolation import plain_float32

Precision = Literal["float32", "tf32", "bfloat16", "float16"]

_HALF_TYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16}


def check_precision(precision: Precision) -> Precision:
    if precision not in get_args(Precision):
        raise ValueError(f"precision must be one of {get_args(Precision)}, not {precision!r:.80}.")
    return precision


def shrink_weights(model: nn.Module, precision: Precision) -> None:
    """Keep the matrices in the type that autocast would give them in every call. That halves their memory."""
    for layer in model.modules() if precision in _HALF_TYPES else ():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            layer.to(_HALF_TYPES[precision])


@contextmanager
def computing_in(precision: Precision, device: torch.device) -> Iterator[None]:
    """Compute in this precision, whatever the caller has set."""
    with ExitStack() as stack:
        stack.enter_context(plain_float32(device, allow_tf32=precision == "tf32" and device.type == "cuda"))
        if precision in _HALF_TYPES:
            stack.enter_context(torch.autocast(device.type, _HALF_TYPES[precision]))
        yield
