"""An in-memory cache with a limit on its size."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class MemoryCache(Generic[Key, Value]):
    """Forgets its oldest entries when their sizes add up to more than ``capacity``. The newest always stays.

    Args:
        capacity: In the unit of ``size``, usually bytes.
        size: Estimates what an entry costs.
    """

    def __init__(self, capacity: int, size: Callable[[Key, Value], int]) -> None:
        self._capacity = capacity
        self._size = size
        self._used = 0
        self._entries: OrderedDict[Key, Value] = OrderedDict()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        """Return the value of ``key``, from ``make`` if it is not held."""
        return self.get_many([key], lambda _: [make()])[0]

    def get_many(self, keys: Sequence[Key], make: Callable[[list[Key]], Iterable[Value]]) -> list[Value]:
        """Return the values of ``keys``. Those not held are made by one call of ``make``, each once."""
        with self._lock:
            held = list(map(self._entries.get, keys))
            missing = list(dict.fromkeys(key for key, value in zip(keys, held, strict=True) if value is None))
            made = dict(zip(missing, make(missing), strict=True)) if missing else {}
            self._entries.update(made)
            self._used += sum(map(self._size, made, made.values()))
            while self._used > self._capacity and len(self._entries) > 1:
                self._used -= self._size(*self._entries.popitem(last=False))
            return [made[key] if value is None else value for key, value in zip(keys, held, strict=True)]

    def clear(self) -> None:
        """Forget everything."""
        with self._lock:
            self._entries.clear()
            self._used = 0
