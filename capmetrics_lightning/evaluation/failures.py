"""Logging must never end a training run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def warn_on_failure(action: str) -> Iterator[None]:
    """Turn an error in the block into a warning."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"The callback could not {action}, and carries on: {error!r}", stacklevel=3)
