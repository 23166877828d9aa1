"""Compiling functions with numba when they are first called, and running them on several cores."""

import functools
import hashlib
import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
import torch

from capmetrics_lightning.support.array_file import load_arrays, save_arrays
from capmetrics_lightning.support.disk_cache import CACHE_VARIABLE, cache_directory

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KIND = "compiled code"
_USER = os.getuid() if hasattr(os, "getuid") else 0


class CompiledFunction(Generic[Arguments, Result]):
    """What :func:`compiled` returns. ``python`` is the function as it was written."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        functools.update_wrapper(self, function)
        self.python = function
        self._dispatchers: dict[bool, Any] = {}
        # Read at import, since an upgrade under a running process must not file the old code under the new source.
        self._source = Path(inspect.getfile(function)).read_bytes()

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        result: Result = self._dispatcher(stored=True)(*args, **kwargs)
        return result

    @property
    def _numba_type_(self) -> Any:
        """Lets compiled code call this function, which then becomes part of the caller's file."""
        return self._dispatcher(stored=False)._numba_type_

    def _dispatcher(self, *, stored: bool) -> Any:
        if stored not in self._dispatchers:
            import numba

            dispatcher: Any = numba.njit(nogil=True)(self.python)
            # With NUMBA_DISABLE_JIT the plain function comes back.
            if stored and dispatcher is not self.python:
                dispatcher._cache = _CodeCache(self.python.__name__, b"\n".join(self._ingredients(set())))
            self._dispatchers.setdefault(stored, dispatcher)
        return self._dispatchers[stored]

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
    """Call ``work(thread, threads)`` once on each of as many threads as torch is allowed, and wait for them.

    No thread outlives the call, so a process that forks later inherits none. numba's own pools abort in such a child.

    Args:
        work: Does every ``threads``-th item from number ``thread`` on, without holding the GIL.
        at_most: How many threads the work is worth.
    """
    threads = min(torch.get_num_threads(), at_most)
    if threads <= 1:
        work(0, 1)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work, thread, threads) for thread in range(1, threads)]
        work(0, threads)
        for other in others:
            other.result()


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return os.name == "nt" or (status.st_uid == _USER and not status.st_mode & 0o022)


class _CodeCache:
    """Stands in for numba's cache, holding the same serialised code.

    numba's own takes its folder from a global setting, falls back to the install folder, overlooks changes to called
    functions in other files, and runs damaged machine code unchecked.
    """

    _warned = threading.Event()

    def __init__(self, name: str, ingredients: bytes) -> None:
        self._name = name
        self._ingredients = ingredients

    @property
    def cache_path(self) -> str:
        return os.fspath(cache_directory() / f"compiled-{_USER}")

    def _path(self, signature: Any, codegen: Any) -> Path:
        import numba

        versions = (sys.version_info[:3], numba.__version__, np.__version__, os.environ.get("NUMBA_BOUNDSCHECK"))
        # The name of a named tuple's type leaves out its fields.
        arguments = [(str(argument), getattr(argument, "fields", ())) for argument in signature]
        setting = repr((versions, codegen.magic_tuple(), arguments)).encode()
        digest = hashlib.sha256(setting + self._ingredients).hexdigest()[:24]
        return Path(self.cache_path, f"{self._name}.{digest}.safetensors")

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core import compiler, serialize

        context.refresh()
        with suppress(OSError, ValueError):
            path = self._path(signature, context.codegen())
            # Loading code is running it, so it must not come from a colleague who shares the cache folder.
            if not _is_private(path.parent):
                return None
            arrays, _ = load_arrays(path, kind=_KIND, version=1)
            return compiler.CompileResult._rebuild(context, *serialize.loads(arrays["code"].tobytes()))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core import serialize

        if result.library.has_dynamic_globals:
            return
        code = np.frombuffer(serialize.dumps(result._reduce()), dtype=np.uint8)
        path = self._path(signature, result.codegen)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            save_arrays(path, {"code": code}, kind=_KIND, version=1, settings={})
        except OSError as error:
            if not self._warned.is_set():
                self._warned.set()
                warnings.warn(
                    f"Cannot keep compiled code in {path.parent} ({error}), so every process compiles it anew. "
                    f"Set {CACHE_VARIABLE} to a writable folder.",
                    stacklevel=1,
                )
