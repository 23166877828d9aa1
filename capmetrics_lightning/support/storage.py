"""Paths that may be URLs, such as ``s3://bucket/run``. fsspec reaches those, as it does for Lightning."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def locate(path: PathLike) -> tuple[Any, str]:
    """Return the fsspec file system of a path, or None for the local one, and the path within it."""
    text = os.fspath(path)
    if not re.match(r"[\w+:-]{2,}:/", text):
        return None, os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for a name such as ~draft)
    if "://" not in text and not text.startswith("file:"):
        raise ValueError(f"{text} looks like a URL that has lost a slash, as in a pathlib.Path. Pass it as a string.")
    import fsspec
    from fsspec.implementations.local import LocalFileSystem

    system, inner = fsspec.core.url_to_fs(text)
    return (None if isinstance(system, LocalFileSystem) else system), inner


def join(folder: PathLike, *names: str) -> str:
    """Join like ``pathlib``, but keep both slashes of a URL."""
    text = os.fspath(folder)
    return "/".join([text.removesuffix("/"), *filter(None, names)]) if "://" in text else str(Path(text, *names))


def exists(path: PathLike) -> bool:
    system, inner = locate(path)
    return Path(inner).exists() if system is None else bool(system.exists(inner))


def is_folder(path: PathLike) -> bool:
    system, inner = locate(path)
    return Path(inner).is_dir() if system is None else bool(system.isdir(inner))


def matching_files(pattern: PathLike) -> list[str]:
    """Return the file of this name, or else those that match it as a pattern, in order. There is at least one."""
    system, inner = locate(pattern)
    if exists(pattern):
        return [os.fspath(pattern)]
    found = glob.glob(inner, recursive=True) if system is None else map(system.unstrip_protocol, system.glob(inner))  # noqa: PTH207
    if not (files := sorted(path for path in found if not is_folder(path))):
        raise FileNotFoundError(f"No file matches {os.fspath(pattern)!r:.200}.")
    return files


def files_below(folder: PathLike, ending: str) -> list[str]:
    """Return the paths within a folder of the files that have this ending, at any depth."""
    system, inner = locate(folder)
    found = Path(inner).rglob(f"*{ending}") if system is None else map(Path, system.find(inner))
    return [path.relative_to(inner).as_posix() for path in found if path.name.endswith(ending)]


def remove(path: PathLike) -> None:
    """Delete a file, if it is there."""
    system, inner = locate(path)
    if system is None:
        Path(inner).unlink(missing_ok=True)
    elif system.exists(inner):
        system.rm_file(inner)


def read_bytes(path: PathLike) -> bytes:
    system, inner = locate(path)
    return Path(inner).read_bytes() if system is None else bytes(system.cat_file(inner))


@contextmanager
def local_copy(path: PathLike) -> Iterator[Path]:
    """Yield a local file with the contents of ``path``: the file itself, if it is local."""
    system, inner = locate(path)
    if system is None:
        yield Path(inner)
        return
    # Windows cannot delete a file that is still mapped into memory.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, Path(inner).name)
        system.get_file(inner, str(copy))
        yield copy
