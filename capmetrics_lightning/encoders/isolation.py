"""Keeping the settings of a training run out of a frozen model, and the model out of the run's random numbers."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from capmetrics_lightning.support.random_state import keeping_random_state

_FIRST_RANK_ONLY = "FSDP_CPU_RAM_EFFICIENT_LOADING"


@contextmanager
def plain_float32(device: torch.device, *, allow_tf32: bool = False) -> Iterator[None]:
    """Compute in full float32 without gradients, and make ordinary tensors that can outlive inference mode."""
    with ExitStack() as stack:
        # Leaving inference mode turns gradients on, so the order matters.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        for kind in {"cpu", device.type}:
            if torch.amp.is_autocast_available(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        _set_tf32(stack, allow_tf32)
        yield


@contextmanager
def loading() -> Iterator[None]:
    """Build a whole model in float32 on the CPU, leaving the global random state as it was."""
    cpu = torch.device("cpu")
    with keeping_random_state(), cpu, torch.random.fork_rng(devices=[]), plain_float32(cpu), ExitStack() as stack:
        _turn_off_sharding(stack)
        yield


def _turn_off_sharding(stack: ExitStack) -> None:
    """In a sharded job transformers loads the weights on a node's first rank alone, or a slice of them on each."""
    if (setting := os.environ.pop(_FIRST_RANK_ONLY, None)) is not None:
        stack.callback(os.environ.update, {_FIRST_RANK_ONLY: setting})
    zero = sys.modules.get("transformers.integrations.deepspeed")
    if zero and zero.is_deepspeed_zero3_enabled():
        # transformers takes the object that switches ZeRO-3 on, but gives back only its dict.
        switches = (found for found in gc.get_objects() if issubclass(type(found), zero.HfDeepSpeedConfig))
        for switch in switches:
            if switch.config is zero.deepspeed_config():
                stack.callback(zero.set_hf_deepspeed_config, switch)
                zero.unset_hf_deepspeed_config()


def _set_tf32(stack: ExitStack, is_on: bool) -> None:
    """TF32 keeps ten bits of a number, and torch uses it for convolutions and RNNs on a GPU by default."""
    backends: Any = torch.backends
    if hasattr(backends.cudnn, "conv"):
        switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
        switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
        for operation in switches:
            stack.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
    else:
        stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        backends.cudnn.allow_tf32 = is_on
        switches = []
    # The older switch has to agree with those of torch 2.9. It cannot be read once the user has set these.
    with suppress(RuntimeError):
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("high" if is_on else "highest")
    for operation in switches:
        operation.fp32_precision = "tf32" if is_on else "ieee"
