"""Features that have been encoded already: in memory up to a limit, and in a folder if the user names one."""

import hashlib
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor

from capmetrics_lightning.support.array_file import load_arrays, save_arrays

Value = TypeVar("Value")

_KIND = "frame-features"
# Raise it whenever the same file, sampling and model start to give other features.
_VERSION = 1
_BYTES_AROUND_AN_ENTRY = 1000


class RecentFeatures(Generic[Value]):
    """Forgets what was used longest ago once it holds more than ``capacity`` bytes."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._used = 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def has_room(self, size: int) -> bool:
        """Whether an entry of this size would push nothing out."""
        return self._used + size + _BYTES_AROUND_AN_ENTRY <= self.capacity

    def put(self, key: Hashable, value: Value, size: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size + _BYTES_AROUND_AN_ENTRY
                self._used += self._entries[key][1]
            while self._used > self.capacity:
                self._used -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._used = 0


class FeatureFolder:
    """One safetensors file a key. Files appear atomically, so any number of processes can share the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, key: str) -> bool:
        return os.path.isfile(self._path(key))  # noqa: PTH113 (Path.is_file raises where access is denied)

    def get(self, key: str) -> Tensor | None:
        try:
            arrays, _ = load_arrays(self._path(key), kind=_KIND, version=_VERSION)
        except OSError:
            return None
        except ValueError as error:
            warnings.warn(f"Encoding a clip again. {error}", stacklevel=2)
            return None
        # A process can keep only so many files mapped.
        return torch.from_numpy(arrays["features"].copy())

    def put(self, key: str, features: Tensor) -> None:
        try:
            save_arrays(self._path(key), {"features": features.numpy()}, kind=_KIND, version=_VERSION, settings={})
        except OSError as error:
            warnings.warn(
                f"Cannot write to the feature cache {self.folder} ({type(error).__name__}), so later runs will encode "
                "the videos again. Give cache_dir= a writable folder.",
                stacklevel=2,
            )

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]
        return self.folder / name[:2] / f"{name}.v{_VERSION}.safetensors"
