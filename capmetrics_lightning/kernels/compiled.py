"""Compiling functions with numba when they are first called, and running them on several cores."""

import functools
import hashlib
import inspect
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
from filelock import FileLock

from capmetrics_lightning.support.disk_cache import CACHE_VARIABLE, cache_directory
from capmetrics_lightning.support.warning_types import CacheWarning, warn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_USER = os.getuid() if hasattr(os, "getuid") else 0
_compiling = threading.Lock()


class CompiledFunction(Generic[Arguments, Result]):
    """What :func:`compiled` returns. ``python`` is the function as it was written."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        functools.update_wrapper(self, function)
        self.python = function
        self.dispatcher: Any = None
        # Read at import, since an upgrade under a running process must not file the old code under the new source.
        self._source = Path(inspect.getfile(function)).read_bytes()

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if self.dispatcher is None:
            with _compiling:
                self.dispatcher = self.dispatcher or self._load(args)
        result: Result = self.dispatcher(*args, **kwargs)
        return result

    @functools.cached_property
    def uncached(self) -> Any:
        """What other compiled functions call. It becomes part of their files."""
        return _numba().njit(nogil=True)(self.python)

    def _load(self, arguments: tuple[Any, ...]) -> Any:
        if _numba().config.DISABLE_JIT:
            return self.python
        # numba would overlook a change to a constant, or to a called function in another file.
        digest = hashlib.sha256(b"\n".join(self._ingredients(set()))).hexdigest()[:24]
        folder = cache_directory() / f"compiled-{_USER}" / digest
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Loading code is running it, so it must not come from a colleague who shares the cache folder.
            status = folder.parent.lstat()
            if os.name != "nt" and (status.st_uid != _USER or status.st_mode & 0o022):
                raise PermissionError("other users may write to it")
            if not os.access(folder.parent, os.W_OK):
                # numba reads only from a folder that it could write to.
                copy = Path(_scratch().name, digest)
                for file in folder.glob("*/*"):
                    (copy / file.parent.name).mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy / file.parent.name / file.name)
                return self._cached_in(copy, arguments)
            # Ranks on different processors would otherwise give their files the same name.
            with FileLock(f"{folder}.lock"):
                return self._cached_in(folder, arguments)
        except Exception as error:
            if not isinstance(error, OSError):
                # A damaged file raises whatever unpickling runs into. The next process writes a new one.
                shutil.rmtree(folder, ignore_errors=True)
            warn(
                CacheWarning,
                f"Cannot use the compiled code in {folder.parent} ({type(error).__name__}), so it is compiled anew. "
                f"If every run says so, set {CACHE_VARIABLE} to a folder that only you can write to.",
            )
            return self.uncached

    def _cached_in(self, folder: Path, arguments: tuple[Any, ...]) -> Any:
        numba = _numba()
        # The setting is read when a function is decorated. The user's own functions keep theirs.
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, os.fspath(folder)
        try:
            dispatcher = numba.njit(nogil=True, cache=True)(self.python)
        finally:
            numba.config.CACHE_DIR = usual
        dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return dispatcher

    def _ingredients(self, seen: set[object]) -> Iterator[bytes]:
        """Yield all that the machine code is made from: sources, and the constants that numba freezes into it."""
        seen.add(self)
        yield self.python.__qualname__.encode()
        yield self._source
        for name in self.python.__code__.co_names:
            value = self.python.__globals__.get(name)
            if isinstance(value, CompiledFunction) and value not in seen:
                yield from value._ingredients(seen)
            elif isinstance(value, np.ndarray):
                yield value.tobytes()
            elif isinstance(value, int | float | tuple | np.generic):
                yield f"{name}={value!r}".encode()


def compiled(function: Callable[Arguments, Result]) -> CompiledFunction[Arguments, Result]:
    """Decorate a module-level function so that numba compiles it on its first call. It runs without the GIL.

    The machine code is kept in the library's cache folder. It may call other ``compiled`` functions and read
    module-level constants, both by their bare names.
    """
    return CompiledFunction(function)


def share_among_threads(work: Callable[[int, int], object], *, at_most: int) -> None:
    """Call ``work(thread, threads)`` once on each of as many threads as torch (or else numba) may use, and wait.

    No thread outlives the call, so a process that forks later inherits none. numba's own pools abort in such a child.

    Args:
        work: Does every ``threads``-th item from number ``thread`` on, without holding the GIL.
        at_most: How many threads the work is worth.
    """
    torch = sys.modules.get("torch")
    threads = min(_numba().config.NUMBA_NUM_THREADS if torch is None else torch.get_num_threads(), at_most)
    if threads <= 1:
        work(0, 1)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work, thread, threads) for thread in range(1, threads)]
        work(0, threads)
        for other in others:
            other.result()


@functools.cache
def _numba() -> Any:
    import numba
    from numba.extending import typeof_impl

    typeof_impl.register(CompiledFunction)(lambda function, _: numba.typeof(function.uncached))
    return numba


@functools.cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
