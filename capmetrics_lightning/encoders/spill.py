"""Features on disk for as long as the process lives."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.support.disk_cache import CACHE_VARIABLE, cache_directory
from capmetrics_lightning.support.warning_types import StorageWarning, warn


class SpillFile:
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
