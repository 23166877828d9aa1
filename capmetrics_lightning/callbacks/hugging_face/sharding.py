"""Generating with a model whose weights are spread over the ranks, so that each forward pass is a collective."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def is_sharded(model: Any, trainer: Any) -> bool:
    """Return whether all ranks must generate together."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return False
    from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel

    parts = getattr(trainer, "model", model).modules()
    has_shards = any(isinstance(part, FSDPModule | FullyShardedDataParallel) for part in parts)
    return has_shards or getattr(trainer, "is_deepspeed_enabled", False)


@contextmanager
def ready_to_generate(model: Any, trainer: Any) -> Iterator[None]:
    """FSDP gathers the outermost weights in the outermost ``forward``, which ``generate`` may never call."""
    from torch.distributed.fsdp import FullyShardedDataParallel, register_fsdp_forward_method

    with ExitStack() as stack:
        # Only the Trainer has FSDP1's wrapper of the model.
        for outermost in FullyShardedDataParallel.fsdp_modules(getattr(trainer, "model", model), root_only=True):
            # The layers within gather their own weights, one at a time.
            stack.enter_context(FullyShardedDataParallel.summon_full_params(outermost, recurse=False, writeback=False))
        if hasattr(model, "generate") and "generate" not in vars(model):
            register_fsdp_forward_method(model, "generate")
        if trainer is not None:
            # Under mixed precision, those layers have another type than the gathered weights.
            stack.enter_context(trainer.accelerator.autocast())
        yield
