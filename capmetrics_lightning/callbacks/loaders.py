"""The dataloaders of a Trainer, under the names that logged keys use."""

from collections.abc import Mapping
from typing import Any


def named_loaders(loaders: Any) -> list[tuple[str, Any]]:
    """Flatten a collection of dataloaders in the order of ``dataloader_idx``. A single one has the empty name."""
    flat = _flatten(loaders, [])
    return flat if len(flat) > 1 else [("", loader) for _, loader in flat]


def _flatten(loaders: Any, path: list[str]) -> list[tuple[str, Any]]:
    if not isinstance(loaders, Mapping | list | tuple):
        return [("_".join(path), loaders)]
    members = loaders.items() if isinstance(loaders, Mapping) else enumerate(loaders)
    return [found for key, member in members for found in _flatten(member, [*path, str(key)])]
