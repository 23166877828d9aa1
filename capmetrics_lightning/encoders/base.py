"""What every encoder does: find its model among those that are loaded or else load it, and check its weights."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar, cast
from weakref import WeakValueDictionary

from torch import nn

from capmetrics_lightning.encoders.isolation import loading
from capmetrics_lightning.encoders.precision import Precision, check_precision
from capmetrics_lightning.encoders.pretrained import location_key
from capmetrics_lightning.encoders.shared_model import MODEL_LOCK, SharedModel
from capmetrics_lightning.support.memory_cache import on_clearing
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.pickling import Restorable

# An encoder's loader, the key of its source, and its precision.
_Key = tuple[Hashable, Hashable, Precision]

_leases: "WeakValueDictionary[_Key, _Lease]" = WeakValueDictionary()
# Repeated calls of evaluate() with metric names hold no metric in between, and should not load the model again.
_recent: dict[_Key, SharedModel] = {}
on_clearing(_recent.clear)


class _Lease:
    """All encoders of a model hold this one object, so its end tells that the model is idle."""

    def __init__(self, key: _Key, source: Any, shared: Any) -> None:
        # Holding a module keeps another from getting the id that is in the key.
        self.key, self.source, self.shared = key, source, shared
        shared.features.set_idle(False)

    def __del__(self) -> None:
        if not sys.is_finalizing() and self.key in _recent and not self.shared.go_idle():
            _recent.pop(self.key, None)


class Encoder(Restorable, ABC):
    """A frozen model with one user's options. A subclass supplies ``_load``, and the methods that run the model.

    Args:
        source: What ``_load`` makes the model from: a location that ``locate`` gave, or a module of the user's.
        allow_untrained: Accept a model that is wholly or partly as it was initialised.
        cache_bytes: The most main memory that features take. Where encoders share a model, the largest holds.
        spill_bytes: Likewise for the disk, which takes the references that do not fit in memory.
        precision: Encoders share a model only within one.

    Attributes:
        max_idle_models: How many of the latest models of one kind stay loaded when no encoder holds them.
        follows_weights: Whether its metrics renew their signature when the weights change. Else that is an error.
        is_public: Whether users make the encoder themselves, or give its options to a metric.
    """

    max_idle_models: ClassVar[int] = 1
    follows_weights: ClassVar[bool] = False
    is_public: ClassVar[bool] = False
    precision: Precision = "float32"

    def __init__(
        self,
        source: Any,
        *,
        allow_untrained: bool,
        cache_bytes: int,
        spill_bytes: int = 0,
        precision: Precision = "float32",
    ) -> None:
        self.precision = check_precision(precision)
        self.location = source if isinstance(source, str) else None
        self._source, self._allow_untrained = source, allow_untrained
        self._cache_bytes = whole_number("cache_bytes", cache_bytes, 0)
        self._spill_bytes = whole_number("spill_bytes", spill_bytes, 0)
        self._connect()
        self._checksum = None if self.follows_weights else self.shared.checksum
        self.refresh()

    @abstractmethod
    def _load(self, source: Any) -> SharedModel: ...

    def _load_in_precision(self) -> SharedModel:
        with loading():
            shared = self._load(self._source)
            shared.set_precision(self.precision)
        return shared

    def _source_key(self) -> Hashable:
        """Equal for sources that give the same model, and different once a local file is rewritten."""
        return id(self._source) if isinstance(self._source, nn.Module) else location_key(self._source)

    @property
    def shared(self) -> SharedModel:
        return cast(SharedModel, self._lease.shared)

    @property
    def signature(self) -> dict[str, Any]:
        """All that the features depend on."""
        return {"model": self.shared.label, "checksum": self.shared.checksum, **self.precision_signature}

    @property
    def precision_signature(self) -> dict[str, str]:
        return {} if self.precision == "float32" else {"precision": self.precision}

    def signature_as(self, role: str) -> dict[str, Any]:
        """Return the signature with ``role`` before each key, for a metric that has several models."""
        return {f"{role}_{key}": value for key, value in self.signature.items()}

    @property
    def identity(self) -> str:
        """What else tells it from others: two models of the user's may have equal weights, and differ or part later."""
        return repr(self._source_key()) if isinstance(self._source, nn.Module) else ""

    def refresh(self) -> None:
        """Check the weights, and give the feature store its limits. Call it before encoding each batch."""
        shared = self.shared
        shared.features.allow(self._cache_bytes, self._spill_bytes)
        if shared.flaw and not self._allow_untrained:
            option = f"{type(self).__name__}(..., allow_untrained=True)" if self.is_public else "allow_untrained=True"
            raise ValueError(
                f"The model {shared.label} is untrained or partly loaded: {shared.flaw}. Load or save the whole "
                f"trained model. If you mean to score with it anyway, pass {option}."
            )
        if self._checksum and shared.checksum != self._checksum:
            raise ValueError(
                f"The weights of {shared.label} have changed since this metric was made, so its signature would be "
                "wrong. Make the metric anew."
            )

    def _connect(self) -> None:
        """Get hold of the model, loading it if nobody has."""
        with MODEL_LOCK:
            key = type(self)._load, self._source_key(), self.precision
            if (lease := _leases.get(key)) is None:
                lease = _Lease(key, self._source, _recent.get(key) or self._load_in_precision())
            self._lease = _leases[key] = lease
            if not isinstance(self._source, nn.Module):
                _keep_loaded(key, lease.shared, self.max_idle_models)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'...' if self._is_unbuilt else repr(self.shared.label)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lease"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Encoder":
        # Where a module that holds both the model and the metric is being copied, the copies belong together.
        source = vars(self).get("_source")
        if not (isinstance(source, nn.Module) and id(source) in memo):
            return self
        twin = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


def _keep_loaded(key: _Key, shared: SharedModel, limit: int) -> None:
    """Make this the most recent model, and let go of those of its loader and kind that are beyond the limit."""
    _recent.pop(key, None)
    _recent[key] = shared
    alike = [other for other, model in list(_recent.items()) if other[0] == key[0] and model.kind == shared.kind]
    for other in alike[:-limit]:
        _recent.pop(other, None)
