"""Everything that is kept in memory for later use, under one limit."""

import functools
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any, Generic, TypeVar, cast
from weakref import WeakSet

from cachetools import LRUCache

from capmetrics_lightning.support.options import whole_number

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])

_ROOM_BESIDE_THE_LARGEST = 2**30
_LARGEST_GROUP = 64
_FEWEST_GROUPS = 4096

_caches: "WeakSet[MemoryCache[Any, Any]]" = WeakSet()
_clearers: list[Callable[[], None]] = []
_group_numbers = itertools.count()
_default_limit = 3 * 2**30
_chosen_limit: int | None = None
# It guards the entries of all caches, and is never held while a value is made.
_lock = threading.RLock()


def clear_caches() -> None:
    """Free all that the library keeps in memory for later use, on every device. No score changes.

    That is tokenized texts, prepared references, features, and models that no metric holds. Files stay.
    """
    with _lock:
        for cache in _caches:
            cache.clear()
    for clear in _clearers:
        clear()


def set_cache_limit(bytes: int | None) -> None:
    """Limit the memory that this process's caches take together, and shrink them to it at once. No score changes.

    Sizes are estimates. Models, and the word lists and indexes that a metric or reward holds, do not count.

    Args:
        bytes: The limit. None restores the default: 3 GiB, or 1 GiB more than the largest ``cache_bytes`` option.
    """
    global _chosen_limit
    with _lock:
        _chosen_limit = None if bytes is None else whole_number("The cache limit", bytes, 0)
        _make_room()


def on_clearing(clear: Callable[[], None]) -> None:
    """Have ``clear_caches`` call this too."""
    _clearers.append(clear)


def remembered(count: int) -> Callable[[Function], Function]:
    """``functools.lru_cache`` for a function of a module, emptied by ``clear_caches``. It counts calls, not bytes."""

    def decorate(function: Function) -> Function:
        cached = functools.lru_cache(count)(function)
        on_clearing(cached.cache_clear)
        return cast(Function, cached)

    return decorate


class MemoryCache(Generic[Key, Value]):
    """One kind of value, which is never None. What was used longest ago goes first.

    When all caches together reach the shared limit, the one that has been idle longest gives way.

    Args:
        capacity: The most bytes that this kind may take of the shared limit, so that an endless stream of candidates
            cannot push out what returns every epoch. A larger value is not kept.
        size: Estimates the bytes of an entry.

    Attributes:
        is_spare: Whether its user is gone, so that others may count its memory as room.
    """

    def __init__(self, capacity: int, size: Callable[[Key, Value], int]) -> None:
        self.capacity = capacity
        self.is_spare = False
        self._size = size
        self._values: dict[Key, Value] = {}
        # Small entries that were made together age together, in numbered groups: then a hit runs no Python of its own.
        self._numbers: dict[Key, int] = {}
        self._groups: LRUCache[int | None, tuple[list[Key], int]] = LRUCache(math.inf, getsizeof=itemgetter(1))
        self._last_use = 0.0
        self._making = threading.RLock()
        with _lock:
            _caches.add(self)

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        """Return the value of ``key``, from ``make`` if it is not held."""
        return self.get_many([key], lambda _: [make()])[0]

    def get_many(self, keys: Sequence[Key], make: Callable[[list[Key]], Iterable[Value]]) -> list[Value]:
        """Return the values of ``keys``. Those not held are made by one call of ``make``, in one thread at a time."""
        with self._making:
            held = self.find_many(keys)
            missing = list(dict.fromkeys([key for key, value in zip(keys, held, strict=True) if value is None]))
            if not missing:
                return cast(list[Value], held)
            made = dict(zip(missing, make(missing), strict=True))
            self.put_many(made)
        return [made[key] if value is None else value for key, value in zip(keys, held, strict=True)]

    def get_for(
        self, items: Sequence[Item], keys: Sequence[Key], make: Callable[[list[Item]], Iterable[Value]]
    ) -> list[Value]:
        """``get_many`` for values that are made from the items that the keys stand for."""

        def make_missing(missing: list[Key]) -> Iterable[Value]:
            by_key = dict(zip(keys, items, strict=True))
            return make([by_key[key] for key in missing])

        return self.get_many(keys, make_missing)

    def find(self, key: Key) -> Value | None:
        """Return the value of ``key`` if it is held."""
        return self.find_many([key])[0]

    def find_many(self, keys: Sequence[Key]) -> list[Value | None]:
        with _lock:
            self._last_use = time.monotonic()
            # Keeping the order costs more than the look-up, and matters only where something may have to go.
            if self._groups.currsize > min(self.capacity, _limit()) // 4:
                for number in dict.fromkeys(map(self._numbers.get, keys)):
                    self._groups.get(number)
            return list(map(self._values.get, keys))

    def put_many(self, values: dict[Key, Value]) -> None:
        keys, sizes = list(values), list(map(self._size, values, values.values()))
        with _lock:
            self._last_use, most = time.monotonic(), min(self.capacity, _limit())
            step = max(1, min(_LARGEST_GROUP, most // _FEWEST_GROUPS // max([1, *sizes])))
            for start in range(0, len(keys), step):
                group = [key for key in keys[start : start + step] if key not in self._values]
                if group and (size := sum(sizes[start : start + step])) <= most:
                    self._groups[number := next(_group_numbers)] = group, size
                    self._numbers.update(dict.fromkeys(group, number))
                    self._values.update(zip(group, map(values.__getitem__, group), strict=True))
            while self._groups.currsize > most:
                self._drop_oldest()
            _make_room()

    def has_room(self, key: Key, value: Value) -> bool:
        """Whether this entry would push out nothing that is in use."""
        size = self._size(key, value)
        with _lock:
            used = sum(cache._groups.currsize for cache in _caches if not cache.is_spare)
            return self._groups.currsize + size <= self.capacity and used + size <= _limit()

    def allow(self, capacity: int) -> None:
        """Raise the capacity to what a user asked for, and with it a limit that no user has set."""
        global _default_limit
        self.capacity = max(self.capacity, capacity)
        _default_limit = max(_default_limit, capacity + _ROOM_BESIDE_THE_LARGEST)

    def clear(self) -> None:
        """Forget everything."""
        with _lock:
            self._values, self._numbers = {}, {}
            self._groups.clear()

    def _drop_oldest(self) -> int:
        _, (keys, size) = self._groups.popitem()
        for key in keys:
            del self._values[key], self._numbers[key]
        return size


def _limit() -> int:
    return _default_limit if _chosen_limit is None else _chosen_limit


def _make_room() -> None:
    excess = sum(cache._groups.currsize for cache in _caches) - _limit()
    for cache in sorted(_caches, key=lambda cache: (not cache.is_spare, cache._last_use)) if excess > 0 else ():
        while excess > 0 and cache._groups:
            excess -= cache._drop_oldest()


def _after_fork() -> None:
    # A thread that was making a value does not exist here, and would never let go.
    for cache in _caches:
        cache._making = threading.RLock()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
