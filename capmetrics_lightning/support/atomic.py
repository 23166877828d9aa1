"""Writing a file so that readers see either the old contents or the new."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capmetrics_lightning.support.storage import PathLike, locate


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` if the block succeeds.

    For a URL, the finished file is uploaded, which object stores do atomically.
    """
    system, inner = locate(path)
    final = Path(inner)
    if system is not None:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, final.name)
            system.makedirs(posixpath.dirname(inner), exist_ok=True)
            system.put_file(str(Path(folder, final.name)), inner)
        return
    final.parent.mkdir(parents=True, exist_ok=True)
    scratch = final.with_name(f".{final.name}.{uuid.uuid4().hex}.partial")
    try:
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        yield scratch
        # Some writers make private files, which colleagues who share the folder could not read.
        scratch.chmod(usual_mode)
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Delete what killed writers of ``path`` left behind. The caller must know that none is still running."""
    for scratch in path.parent.glob(f".{path.name}.*.partial"):
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
