"""The one place where a model's features are kept: on the host, so that they take no memory from training."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from torch import Tensor

from capmetrics_lightning.encoders.feature_file import FeatureFile
from capmetrics_lightning.encoders.spill import SpillFile
from capmetrics_lightning.support.memory_cache import MemoryCache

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
        self._spill = SpillFile()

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

    def find(self, key: Hashable, file: FeatureFile | None = None) -> Any:
        """Return a clip's features from memory or else from the file, or None."""
        features: Any = self._lasting.find(key)
        if file and features is None:
            if (features := file.read()) is not None:
                self.put(key, features)
        # Another encoder of this model, without a folder, may have come first.
        elif file and not file.exists():
            self.put(key, features, file)
        return features

    def put(self, key: Hashable, features: Tensor | list[Tensor], file: FeatureFile | None = None) -> None:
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


def entry_bytes(key: Hashable, features: Any) -> int:
    """Estimate what features take in a cache: tensors and numbers, alone or in lists and tuples."""

    def size(value: Any) -> int:
        if isinstance(value, list | tuple):
            return sum(map(size, value))
        return value.nbytes if isinstance(value, Tensor) else len(value) if isinstance(value, str) else 40

    return _BYTES_AROUND_AN_ENTRY + size((key, features))
