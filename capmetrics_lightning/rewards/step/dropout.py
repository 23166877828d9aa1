"""Making a model the same function while it is sampled from and while its gradient is taken."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import nn


@contextmanager
def without_dropout(model: nn.Module, *, for_gradient: bool) -> Iterator[None]:
    """Run the block without dropout, and with batch normalisation by its running statistics.

    A model with gradient checkpointing loses its dropout for good, since the backward pass runs its layers again.
    """
    modules = list(model.modules())
    is_lasting = for_gradient and any(map(_is_checkpointed, modules))
    with ExitStack() as undo:
        for module in modules:
            rates = [name for name, rate in vars(module).items() if "drop" in name and type(rate) is float]
            changes = dict.fromkeys(["p"] if isinstance(module, nn.Dropout) else rates, 0.0)
            # cuDNN has no backward pass of an RNN in evaluation mode, and transformers no checkpointing.
            if not (
                for_gradient and (isinstance(module, nn.RNNBase) or getattr(module, "gradient_checkpointing", False))
            ):
                changes["training"] = False
            for name, value in changes.items():
                if not is_lasting:
                    undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, value)
        yield


def _is_checkpointed(module: nn.Module) -> bool:
    # The second is what FSDP's activation checkpointing wraps layers in.
    return bool(getattr(module, "gradient_checkpointing", False)) or type(module).__name__ == "CheckpointWrapper"
