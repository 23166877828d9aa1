"""Tables that are built once and shared by every process of a user."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from capmetrics_lightning.support.array_file import Arrays, load_arrays, save_arrays
from capmetrics_lightning.support.atomic import remove_leftovers
from capmetrics_lightning.support.warning_types import CacheWarning, StorageWarning, warn

CACHE_VARIABLE = "CAPMETRICS_CACHE"


def cache_directory() -> Path:
    """Return the folder named by ``CAPMETRICS_CACHE``, or else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get(CACHE_VARIABLE)
    return Path(chosen).expanduser() if chosen else user_cache_path("capmetrics_lightning")


def cached_arrays(name: str, version: int, build: Callable[[], Arrays]) -> Arrays:
    """Return memory-mapped arrays from the cache, building them first if they are missing or damaged.

    Of processes that start together, one builds and the others wait. Where the cache cannot be written, the arrays
    stay in memory and a warning says so.

    Args:
        name: Part of the file name. It must change with whatever ``build`` reads.
        version: Raise it whenever ``build`` starts to give other arrays.
        build: Makes the arrays.
    """
    path = cache_directory() / f"{name}.v{version}.safetensors"

    def load() -> Arrays:
        return load_arrays(path, kind=name, version=version)[0]

    # No lock is needed to read, so a cache that was prepared and then made read-only works.
    with suppress(OSError, ValueError):
        return load()

    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(f"{path}.lock"))
        except (OSError, NotImplementedError) as error:
            _warn_unwritable(path, error)
            return build()
        try:
            return load()
        except OSError:
            pass
        except ValueError as error:
            warn(StorageWarning, f"Rebuilding a cache file. {error}")
        arrays = build()
        try:
            remove_leftovers(path)
            save_arrays(path, arrays, kind=name, version=version, settings={})
        except OSError as error:
            _warn_unwritable(path, error)
            return arrays
    del arrays
    return load()


def _warn_unwritable(path: Path, error: Exception) -> None:
    warn(
        CacheWarning,
        f"Cannot write the cache file {path} ({error}), so every process builds it anew. "
        f"Set {CACHE_VARIABLE} to a writable folder.",
    )
