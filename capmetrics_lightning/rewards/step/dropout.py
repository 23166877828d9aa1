"""Making a model the same function while it is sampled from and while its gradient is taken."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import nn


@contextmanager
def without_dropout(model: nn.Module, *, for_gradient: bool) -> Iterator[None]:
    """Run the block without dropout, and with batch normalisation by its running statistics.

    A model with gradient checkpointing stays so, since it runs its layers again in the backward pass.
    """
    modules = list(model.modules())
    with ExitStack() as undo:
        for module in modules:
            # cuDNN has no backward pass of an RNN in evaluation mode, and transformers no checkpointing.
            if for_gradient and (isinstance(module, nn.RNNBase) or getattr(module, "gradient_checkpointing", False)):
                changes = {name: 0.0 for name, rate in vars(module).items() if "drop" in name and type(rate) is float}
            else:
                changes = {"training": False}
            for name, value in changes.items():
                undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, value)
        if for_gradient and any(map(_is_checkpointed, modules)):
            undo.pop_all()
        yield


def _is_checkpointed(module: nn.Module) -> bool:
    # The second is what FSDP's activation checkpointing wraps layers in.
    return bool(getattr(module, "gradient_checkpointing", False)) or type(module).__name__ == "CheckpointWrapper"
