"""A frozen model, what tells its weights from others and from fresh ones, and the memory of its features."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn

from capmetrics_lightning.encoders.spill import SpillFile
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.transfer import CPU

Key = TypeVar("Key", bound=Hashable)
Features = TypeVar("Features")

_BYTES_AROUND_AN_ENTRY = 1000
_BYTES_READ_AT_ONCE = 2**25


class Backbone:
    """A model that belongs to this library. Its features are kept on the host, and take no memory from training.

    Args:
        label: Names the model in signatures. It holds no path, since paths differ between machines.
        reading: Describes how input is prepared, for the checksum.
        missing: The weights that could not be loaded.

    Attributes:
        kept: So many of the latest of a class stay loaded when no metric holds them.
        lasting: Features of videos and references, which return every epoch.
        passing: Features of candidates. They are kept apart so that their endless stream pushes nothing else out.
        spilled: Features of references for which there was no room in memory.
    """

    kept: ClassVar[int] = 1

    def __init__(self, model: Any, label: str, reading: str, missing: Sequence[str] = ()) -> None:
        self.model = model.to(CPU, torch.float32).eval().requires_grad_(False)
        self.label = label
        self.flaw = _find_flaw(model, missing)
        self.lasting: MemoryCache[Any, Any] = MemoryCache(0, entry_bytes)
        self.passing: MemoryCache[Any, Any] = MemoryCache(0, entry_bytes)
        self.spilled = SpillFile()
        self.device: torch.device | None = CPU
        self._reading = reading

    @cached_property
    def checksum(self) -> str:
        return weights_checksum(self.model, self._reading)

    def move_to(self, device: torch.device) -> None:
        if device != self.device:
            # A move that runs out of memory leaves the model on two devices.
            self.device = None
            self.model.to(device)
            self.device = device

    def read(self, outputs: Iterable[Tensor]) -> Iterator[Tensor]:
        """Bring outputs of one type to the host, many in one copy, and check them. None is a view of its batch."""
        waiting, size = [], 0
        for output in outputs:
            waiting.append(output)
            size += output.nbytes
            if size >= _BYTES_READ_AT_ONCE:
                yield from self._read(waiting)
                waiting, size = [], 0
        yield from self._read(waiting) if waiting else ()

    def recall(
        self, keys: Sequence[Key], encode: Callable[[list[Key]], Iterable[Features]], *, lasting: bool
    ) -> list[Features]:
        """Return the features of each key, from one call of ``encode`` for those that are new.

        ``lasting`` says that the keys will come again, as references do.
        """
        found = dict(zip(keys, self.lasting.find_many(keys), strict=True))
        found |= {key: self.spilled.get(key) for key, features in found.items() if features is None}
        others = [key for key, features in found.items() if features is None]
        fresh = dict(zip(others, self.passing.find_many(others), strict=True))
        if missing := [key for key, features in fresh.items() if features is None]:
            fresh.update(zip(missing, encode(missing), strict=True))
        self.passing.put_many({key: value for key, value in fresh.items() if not (lasting and self._keep(key, value))})
        found |= fresh
        return [found[key] for key in keys]  # type: ignore[misc]

    def _keep(self, key: Hashable, features: Any) -> bool:
        # References come round in a cycle, so making room would push out the very ones that are needed next.
        if not self.lasting.has_room(key, features):
            return self.spilled.put(key, features)
        self.lasting.put_many({key: features})
        return True

    def _read(self, outputs: list[Tensor]) -> list[Tensor]:
        values = torch.cat([output.flatten() for output in outputs]).cpu()
        if not values.isfinite().all():
            raise ValueError(
                f"The model {self.label} gave features that are zero or not finite. Its weights are damaged."
            )
        parts = values.split([output.numel() for output in outputs])
        return [part.view(output.shape).clone() for part, output in zip(parts, outputs, strict=True)]


def weights_checksum(model: nn.Module, preprocessing: str) -> str:
    """Return sixteen hexadecimal digits that depend on the weights and on a description of their input."""
    digest = hashlib.sha256(preprocessing.encode())
    for _, weights in sorted(model.state_dict().items()):
        digest.update(weights.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def entry_bytes(key: Hashable, features: Any) -> int:
    """Estimate what features take in a cache: tensors and numbers, alone or in lists and tuples."""

    def size(value: Any) -> int:
        if isinstance(value, list | tuple):
            return sum(map(size, value))
        return value.nbytes if isinstance(value, Tensor) else len(value) if isinstance(value, str) else 40

    return _BYTES_AROUND_AN_ENTRY + size((key, features))


def _find_flaw(model: nn.Module, missing: Sequence[str]) -> str | None:
    """Say why the weights cannot be those of a trained model, if they cannot."""
    if missing:
        return f"it lacks {len(missing)} weights: {some(missing, 3)}"
    for name, layer in model.named_modules():
        is_norm = isinstance(layer, nn.LayerNorm | nn.BatchNorm2d) and layer.weight is not None
        if is_norm and (layer.weight == 1).all() and (layer.bias is None or not layer.bias.any()):
            return f"its layer {name} is as it was initialised"
    return None
