"""A loaded model with its features, and what tells its weights from others and from fresh ones."""

import hashlib
import os
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, nn

from capmetrics_lightning.encoders.feature_store import FeatureStore
from capmetrics_lightning.encoders.precision import Precision, computing_in, shrink_weights
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.transfer import CPU

# Held while any model is loaded, moved or run.
MODEL_LOCK = threading.RLock()
_BYTES_READ_AT_ONCE = 2**25

_loaded: "WeakSet[SharedModel]" = WeakSet()
_networks: "WeakKeyDictionary[nn.Module, bool]" = WeakKeyDictionary()
_is_for_reward: ContextVar[bool] = ContextVar("is_for_reward", default=False)


class SharedModel:
    """What the encoders of one model have in common. Not a module, so it stays out of ``state_dict``, casts and modes.

    Args:
        label: Names the model in signatures. It holds no path, since paths differ between machines.
        input_settings: Describes how input is prepared, for the checksum.
        missing: The weights that could not be loaded.
        processor: Prepares images or sound, as ``tokenizer`` does texts.

    Attributes:
        kind: Models of one encoder class and kind count against one ``max_idle_models``.
        serves_reward: Whether a reward has run the model, and so will need it in the next step.
    """

    kind: Hashable = None
    precision: Precision = "float32"
    serves_reward = False

    def __init__(
        self,
        model: Any,
        label: str,
        input_settings: str,
        missing: Sequence[str] = (),
        *,
        tokenizer: Any = None,
        processor: Any = None,
    ) -> None:
        self.model = model.to(CPU, torch.float32).eval().requires_grad_(False)
        self.label, self.tokenizer, self.processor = label, tokenizer, processor
        self.flaw = _find_flaw(model, missing)
        self.features = FeatureStore()
        self.device: torch.device | None = CPU
        self._input_settings, self._process = input_settings, os.getpid()
        _loaded.add(self)

    @cached_property
    def checksum(self) -> str:
        return weights_checksum(self.model, self._input_settings)

    def set_precision(self, precision: Precision) -> None:
        """Call it once, before the model is used."""
        if precision != "float32":
            # The checksum tells which model it is, and so is that of the weights as they were loaded.
            self.precision, self.checksum = precision, self.checksum
            shrink_weights(self.model, precision)

    @contextmanager
    def running_on(self, device: torch.device) -> Iterator[Any]:
        """Yield the model on this device, shielded from the caller's precision settings."""
        with MODEL_LOCK, computing_in(self.precision, device):
            self.serves_reward |= _is_for_reward.get()
            self._move_to(device)
            yield self.model

    def go_idle(self) -> bool:
        """Leave the accelerator, and let other caches take the features' memory. Return whether that was possible."""
        self.features.set_idle(True)
        self.serves_reward = False
        return self.leave_device()

    def leave_device(self) -> bool:
        """Move to the host. Return whether that was possible."""
        # A fork cannot use its parent's accelerator.
        if self.device == CPU or os.getpid() != self._process:
            return True
        # The collector may have interrupted a thread for which the lock's owner waits.
        if not MODEL_LOCK.acquire(blocking=False):
            return False
        try:
            with torch.inference_mode(False):
                self._move_to(CPU)
        finally:
            MODEL_LOCK.release()
        return True

    def to_host(self, outputs: Iterable[Tensor]) -> Iterator[Tensor]:
        """Bring outputs of one type to the host, many in one copy, and check them. None is a view of its batch."""
        waiting, size = [], 0
        for output in outputs:
            waiting.append(output)
            size += output.nbytes
            if size >= _BYTES_READ_AT_ONCE:
                yield from self._copy_together(waiting)
                waiting, size = [], 0
        yield from self._copy_together(waiting) if waiting else ()

    def _copy_together(self, outputs: list[Tensor]) -> list[Tensor]:
        values = torch.cat([output.flatten() for output in outputs]).cpu()
        values = values.float() if values.dtype in (torch.bfloat16, torch.float16) else values
        if not values.isfinite().all():
            cause = (
                "It overflows in float16; use bfloat16" if self.precision == "float16" else "Its weights are damaged"
            )
            raise ValueError(f"The model {self.label} gave features that are zero or not finite. {cause}.")
        parts = values.split([output.numel() for output in outputs])
        return [part.view(output.shape).clone() for part, output in zip(parts, outputs, strict=True)]

    def _move_to(self, device: torch.device) -> None:
        if device != self.device:
            # A move that is interrupted leaves the model on two devices.
            self.device, self._process = None, os.getpid()
            try:
                self.model.to(device)
            except RuntimeError:
                # If memory ran out, the part that did fit would take the last that training has.
                self.model.to(CPU)
                self.device = CPU
                raise
            self.device = device


@contextmanager
def serving_reward() -> Iterator[None]:
    """Have the models that run in the block stay on their device."""
    token = _is_for_reward.set(True)
    try:
        yield
    finally:
        _is_for_reward.reset(token)


def network_on(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a metric's own network, which ``offload_models`` will then treat like the shared ones."""
    _networks[network] = _networks.get(network, False) or _is_for_reward.get()
    return network.to(device)


def offload_models() -> None:
    """Move to the host every model that no reward uses. Each returns when it is next run."""
    with MODEL_LOCK:
        for shared in list(_loaded):
            if not shared.serves_reward:
                shared.leave_device()
        with torch.inference_mode(False):
            for network, serves_reward in list(_networks.items()):
                if not serves_reward:
                    network.to(CPU)


def weights_checksum(model: nn.Module, preprocessing: str) -> str:
    """Return sixteen hexadecimal digits that depend on the weights and on a description of their input."""
    digest = hashlib.sha256(preprocessing.encode())
    for _, weights in sorted(model.state_dict().items()):
        digest.update(weights.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _find_flaw(model: nn.Module, missing: Sequence[str]) -> str | None:
    """Say why the weights cannot be those of a trained model, if they cannot."""
    if missing:
        return f"it lacks {len(missing)} weights: {some(missing, 3)}"
    for name, layer in model.named_modules():
        is_norm = isinstance(layer, nn.LayerNorm | nn.BatchNorm2d) and layer.weight is not None
        if is_norm and (layer.weight == 1).all() and (layer.bias is None or not layer.bias.any()):
            return f"its layer {name} is as it was initialised"
    return None
