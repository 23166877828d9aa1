"""One backbone and one memory of its features for all who name the same model."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

import torch

from capmetrics_lightning.encoders.feature_cache import RecentFeatures
from capmetrics_lightning.encoders.isolation import loading, plain_float32

Loaded = TypeVar("Loaded", bound="HasModel")

_in_use: "WeakValueDictionary[Hashable, SharedBackbone[Any]]" = WeakValueDictionary()
# Repeated calls of evaluate() with metric names hold no metric in between, and should not load the model again.
_last_used: "dict[type, list[SharedBackbone[Any]]]" = {}
_lock = threading.RLock()


class HasModel(Protocol):
    model: Any


class Source(Protocol[Loaded]):
    """Where a backbone comes from. The latest ``kept`` of a class stay loaded when nothing holds them."""

    kept: ClassVar[int]

    def key(self) -> Hashable: ...

    def load(self) -> Loaded: ...

    def has_changed(self, backbone: Loaded) -> bool: ...


class SharedBackbone(Generic[Loaded]):
    """Not a module, so that it stays out of the ``state_dict``, casts and modes of whatever holds it.

    Attributes:
        lasting: Features of videos and references, which return every epoch.
        passing: Features of candidates. They are kept apart so that their endless stream pushes nothing else out.
    """

    def __init__(self, source: Source[Loaded]) -> None:
        self.source = source
        self._device: torch.device | None = None
        self.lasting: RecentFeatures[Any] = RecentFeatures(0)
        self.passing: RecentFeatures[Any] = RecentFeatures(0)
        self._load()

    def refresh(self) -> None:
        """Catch up with a model that the user has changed."""
        with _lock:
            if self.source.has_changed(self.backbone):
                self._load()

    def allow_memory(self, size: int) -> None:
        """Let the features take ``size`` bytes, unless another user has allowed more."""
        self.passing.capacity = max(self.passing.capacity, size // 8)
        self.lasting.capacity = max(self.lasting.capacity, size - size // 8)

    @contextmanager
    def running_on(self, device: torch.device) -> Iterator[Loaded]:
        """Yield the backbone on this device, shielded from the caller's precision settings."""
        with _lock, plain_float32(device):
            if device != self._device:
                # A move that runs out of memory leaves the model on two devices.
                self._device = None
                self.backbone.model.to(device)
                self._device = device
            yield self.backbone

    def __reduce__(self) -> tuple[Any, ...]:
        return share, (self.source,)

    def _load(self) -> None:
        with loading():
            self.backbone = self.source.load()
        self._device = torch.device("cpu")
        self.lasting.clear()
        self.passing.clear()


def share(source: Source[Loaded]) -> SharedBackbone[Loaded]:
    """Return the backbone of this source, loading it if nobody has."""
    with _lock:
        key = source.key()
        shared = _in_use.get(key)
        if shared is None:
            shared = _in_use[key] = SharedBackbone(source)
        others = [other for other in _last_used.get(type(source), []) if other is not shared]
        _last_used[type(source)] = [shared, *others][: source.kept]
        return shared
