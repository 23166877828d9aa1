"""The one place where a model's features are kept: on the host, so that they take no memory from training."""

import hashlib
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.support.array_file import load_arrays, save_arrays
from capmetrics_lightning.support.disk_cache import CACHE_VARIABLE, cache_directory
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.warning_types import CacheWarning, StorageWarning, warn

Key = TypeVar("Key", bound=Hashable)
Features = TypeVar("Features")

_BYTES_AROUND_AN_ENTRY = 1000


class FeatureStore:
    """Texts go through ``get_many``. Clips go through ``find`` and ``put``, with a file if they outlast the process."""

    def __init__(self) -> None:
        # Videos and references, which return every epoch.
        self._lasting: MemoryCache[Any, Any] = MemoryCache(0, entry_bytes)
        # Candidates are kept apart, so that their endless stream pushes nothing else out.
        self._candidates: MemoryCache[Any, Any] = MemoryCache(0, entry_bytes)
        # References for which there was no room in memory.
        self._spill = _SpillFile()

    def allow(self, cache_bytes: int, spill_bytes: int) -> None:
        """Raise the limits of memory and disk to these."""
        self._candidates.allow(cache_bytes // 8)
        self._lasting.allow(cache_bytes - cache_bytes // 8)
        self._spill.capacity = max(self._spill.capacity, spill_bytes)

    def set_idle(self, is_idle: bool) -> None:
        """Say whether other caches may count this one's memory as room."""
        self._lasting.is_spare = self._candidates.is_spare = is_idle

    def get_many(
        self, keys: Sequence[Key], encode: Callable[[list[Key]], Iterable[Features]], *, lasting: bool
    ) -> list[Features]:
        """Return the features of each key, from one call of ``encode`` for those that are new.

        ``lasting`` says that the keys will come again, as references do.
        """
        found = dict(zip(keys, self._lasting.find_many(keys), strict=True))
        found |= {key: self._spill.get(key) for key, features in found.items() if features is None}
        others = [key for key, features in found.items() if features is None]
        fresh = dict(zip(others, self._candidates.find_many(others), strict=True))
        if missing := [key for key, features in fresh.items() if features is None]:
            fresh.update(zip(missing, encode(missing), strict=True))
        self._candidates.put_many(
            {key: features for key, features in fresh.items() if not (lasting and self._put_reference(key, features))}
        )
        found |= fresh
        return [found[key] for key in keys]  # type: ignore[misc]

    def find(self, key: Hashable, file: "FeatureFile | None" = None) -> Any:
        """Return a clip's features from memory or else from the file, or None."""
        features: Any = self._lasting.find(key)
        if file and features is None:
            if (features := file.read()) is not None:
                self.put(key, features)
        # Another encoder of this model, without a folder, may have come first.
        elif file and not file.exists():
            self.put(key, features, file)
        return features

    def put(self, key: Hashable, features: Tensor | list[Tensor], file: "FeatureFile | None" = None) -> None:
        """Keep a clip's features. A list, whose frames differ in shape, stays in memory alone."""
        self._lasting.put_many({key: features})
        if file and isinstance(features, Tensor):
            file.write(features)

    def _put_reference(self, key: Hashable, features: Any) -> bool:
        # References come round in a cycle, so making room would push out the very ones that are needed next.
        if not self._lasting.has_room(key, features):
            return self._spill.put(key, features)
        self._lasting.put_many({key: features})
        return True


class FeatureFile:
    """The safetensors file of a key. It appears atomically, so any number of processes can share the folder."""

    def __init__(self, folder: Path, key: str, kind: str, version: int) -> None:
        name = hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]
        self._path = folder / name[:2] / f"{name}.v{version}.safetensors"
        self._folder, self._kind, self._version = folder, kind, version

    def exists(self) -> bool:
        return os.path.isfile(self._path)  # noqa: PTH113 (Path.is_file raises where access is denied)

    def read(self) -> Tensor | None:
        try:
            arrays, _ = load_arrays(self._path, kind=self._kind, version=self._version)
        except OSError:
            return None
        except ValueError as error:
            warn(StorageWarning, f"Encoding a clip again. {error}", topic=f"damaged in {self._folder}")
            return None
        with torch.inference_mode(False):
            # A process can keep only so many files mapped.
            return torch.from_numpy(arrays["features"].copy())

    def write(self, features: Tensor) -> None:
        try:
            save_arrays(self._path, {"features": features.numpy()}, kind=self._kind, version=self._version, settings={})
        except OSError as error:
            warn(
                CacheWarning,
                f"Cannot write to the feature cache {self._folder} ({type(error).__name__}), so later runs will encode "
                "the videos again. Give cache_dir= a writable folder.",
            )


class _SpillFile:
    """The float32 ``vectors`` of named tuples, in a temporary file of at most ``capacity`` bytes, in the cache folder.

    Only the process that wrote the file can read it, and the system deletes it however that process ends. So ranks
    cannot collide, and features of another release or model are never read.
    """

    def __init__(self) -> None:
        self.capacity = 0
        self._lock = threading.Lock()
        self._start_anew()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if self._process != os.getpid() or self._file is None or key not in self._places:
                return None
            offset, shape, rest = self._places[key]
            values = np.empty(shape, dtype=np.float32)
            try:
                self._file.seek(offset)
                is_whole = self._file.readinto(values) == values.nbytes  # type: ignore[attr-defined]
            except OSError:
                is_whole = False
        return rest._replace(vectors=torch.from_numpy(values)) if is_whole else None

    def put(self, key: Hashable, features: Any) -> bool:
        """Return whether the features were kept. If not, a warning says why."""
        if not self.capacity:
            return False
        vectors = features.vectors
        with self._lock:
            # A fork shares the file, and its position, with the parent.
            if self._process != os.getpid():
                self._start_anew()
            if self.size + vectors.nbytes > self.capacity:
                return self._refuse(f"{self.capacity:,} bytes on disk. Raise cache_bytes= or spill_bytes=")
            try:
                self._append(vectors)
            except OSError as error:
                return self._refuse(
                    f"{cache_directory()} takes no more ({error.strerror or error}). Raise cache_bytes=, or set "
                    f"{CACHE_VARIABLE} to a writable folder with room"
                )
            self._places[key] = self.size, tuple(vectors.shape), features._replace(vectors=None)
            self.size += vectors.nbytes
            return True

    def _start_anew(self) -> None:
        self.size = 0
        self._process = os.getpid()
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, tuple[int, ...], Any]] = {}

    def _append(self, features: Tensor) -> None:
        if self._file is None:
            self._folder = cache_directory()
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115 (closed with self)
            weakref.finalize(self, self._file.close)
        # A full disk would cost the run its checkpoints.
        if shutil.disk_usage(self._folder).free < self.size + features.nbytes:
            raise OSError("the file would be larger than the space that is left")
        self._file.seek(self.size)
        if self._file.write(features.numpy().tobytes()) != features.nbytes:
            raise OSError("the disk is full")

    def _refuse(self, reason: str) -> bool:
        warn(
            StorageWarning,
            "Some references will be encoded again in every epoch, which changes no score: their features exceed "
            f"the memory allowed and {reason}.",
        )
        return False


def entry_bytes(key: Hashable, features: Any) -> int:
    """Estimate what features take in a cache: tensors and numbers, alone or in lists and tuples."""

    def size(value: Any) -> int:
        if isinstance(value, list | tuple):
            return sum(map(size, value))
        return value.nbytes if isinstance(value, Tensor) else len(value) if isinstance(value, str) else 40

    return _BYTES_AROUND_AN_ENTRY + size((key, features))
