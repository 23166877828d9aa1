"""Logging must never end a training run."""

from collections.abc import Iterator
from contextlib import contextmanager

from capmetrics_lightning.support.warning_types import StorageWarning, warn


@contextmanager
def warn_on_failure(action: str) -> Iterator[None]:
    """Turn an error in the block into a warning."""
    try:
        yield
    except Exception as error:
        warn(
            StorageWarning,
            f"The callback could not {action}, and carries on: {error!r}",
            topic=f"{action}: {type(error)}",
        )
