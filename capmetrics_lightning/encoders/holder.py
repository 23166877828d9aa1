"""One backbone for all who name the same model, and the hold that an encoder has on it."""

import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar
from weakref import WeakValueDictionary

import torch

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.isolation import loading, plain_float32
from capmetrics_lightning.support.memory_cache import on_clearing
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.transfer import CPU

Loaded = TypeVar("Loaded", bound=Backbone)

_in_use: "WeakValueDictionary[Hashable, SharedBackbone[Any]]" = WeakValueDictionary()
# Repeated calls of evaluate() with metric names hold no metric in between, and should not load the model again.
_latest: dict[Hashable, Any] = {}
on_clearing(_latest.clear)
_lock = threading.RLock()


class Source(ABC, Generic[Loaded]):
    """Where a backbone comes from: a name, or a module of the user's."""

    is_named: ClassVar[bool] = True

    @abstractmethod
    def key(self) -> Hashable:
        """Equal for sources that give the same model, and different once a local file is rewritten."""

    @abstractmethod
    def load(self) -> Loaded: ...

    def has_changed(self, backbone: Loaded) -> bool:
        return False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Source[Loaded]":
        return self


class SharedBackbone(Generic[Loaded]):
    """Lives as long as any encoder of its model. Not a module, so it stays out of ``state_dict``, casts and modes."""

    def __init__(self, source: Source[Loaded], key: Hashable, backbone: Loaded) -> None:
        self.source, self.backbone = source, backbone
        self._key, self._process = key, os.getpid()
        backbone.lasting.is_spare = backbone.passing.is_spare = False

    @contextmanager
    def running_on(self, device: torch.device) -> Iterator[Loaded]:
        """Yield the backbone on this device, shielded from the caller's precision settings."""
        with _lock, plain_float32(device):
            self.backbone.move_to(device)
            yield self.backbone

    def __reduce__(self) -> tuple[Any, ...]:
        return share, (self.source,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedBackbone[Loaded]":
        source = self.source.__deepcopy__(memo)
        return self if source is self.source else share(source)

    def __del__(self) -> None:
        """Take a backbone that stays loaded off its accelerator."""
        if sys.is_finalizing() or os.getpid() != self._process or _latest.get(self._key) is not self.backbone:
            return
        self.backbone.lasting.is_spare = self.backbone.passing.is_spare = True
        if self.backbone.device == CPU:
            return
        # The collector may have interrupted a thread for which the lock's owner waits.
        if not _lock.acquire(blocking=False):
            _latest.pop(self._key, None)
            return
        try:
            with torch.inference_mode(False):
                self.backbone.move_to(CPU)
        finally:
            _lock.release()


def share(source: Source[Loaded]) -> SharedBackbone[Loaded]:
    """Return the backbone of this source, loading it if nobody has."""
    with _lock:
        key = source.key()
        shared = _in_use.get(key)
        if shared is None:
            shared = _in_use[key] = SharedBackbone(source, key, _latest.get(key) or _load(source))
        if source.is_named:
            _latest.pop(key, None)
            _latest[key] = backbone = shared.backbone
            alike = [other for other, kept in list(_latest.items()) if type(kept) is type(backbone)]
            for other in alike[: -backbone.kept]:
                _latest.pop(other, None)
        return shared


class Encoder(Generic[Loaded]):
    """Holds a trained backbone. Encoders that name the same model share one copy of it and one memory of its features.

    Attributes:
        follows_weights: Whether its metrics renew their signature when the weights change. Else that is an error.
        is_public: Whether users make the encoder themselves, or give its options to a metric.
    """

    follows_weights: ClassVar[bool] = False
    is_public: ClassVar[bool] = True

    def __init__(self, source: Source[Loaded], *, allow_untrained: bool, cache_bytes: int) -> None:
        self._allow_untrained = allow_untrained
        self._cache_bytes = whole_number("cache_bytes", cache_bytes, 0)
        self.shared = share(source)
        self._checksum = None if self.follows_weights else self.backbone.checksum
        self.refresh()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.backbone.label!r})"

    @property
    def backbone(self) -> Loaded:
        return self.shared.backbone

    @property
    def signature(self) -> dict[str, Any]:
        """All that the features depend on."""
        return {"model": self.backbone.label, "checksum": self.backbone.checksum}

    @property
    def identity(self) -> str:
        """What else tells it from others: two models of the user's may have equal weights, and differ or part later."""
        return "" if self.shared.source.is_named else repr(self.shared.source.key())

    def refresh(self) -> None:
        """Catch up with a model that the user holds, and check the weights. Call it before encoding each batch."""
        with _lock:
            if self.shared.source.has_changed(self.backbone):
                self.shared.backbone = _load(self.shared.source)
        backbone = self.backbone
        backbone.passing.allow(self._cache_bytes // 8)
        backbone.lasting.allow(self._cache_bytes - self._cache_bytes // 8)
        if backbone.flaw and not self._allow_untrained:
            option = f"{type(self).__name__}(..., allow_untrained=True)" if self.is_public else "allow_untrained=True"
            raise ValueError(
                f"The model {backbone.label} is untrained or partly loaded: {backbone.flaw}. Load or save the whole "
                f"trained model. If you mean to score with it anyway, pass {option}."
            )
        if self._checksum and backbone.checksum != self._checksum:
            raise ValueError(
                f"The weights of {backbone.label} have changed since this metric was made, so its signature would be "
                "wrong. Make the metric anew."
            )


def file_stamps(path: Path | None) -> Hashable:
    """Return something that changes when this file, or a file in this folder, is rewritten."""
    if path is None:
        return ()
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def _load(source: Source[Loaded]) -> Loaded:
    with loading():
        return source.load()
