"""The dataloaders of a Trainer, under the names that logged keys use."""

import warnings
from collections.abc import Mapping
from typing import Any


def named_loaders(trainer: Any) -> list[tuple[str, Any]]:
    """Return the current pass's dataloaders in the order of ``dataloader_idx``. A single one has the empty name."""
    stage = "predict" if trainer.predicting else "test" if trainer.testing else "val"
    flat = _flatten(getattr(trainer, f"{stage}_dataloaders"), [])
    # A CombinedLoader in any other mode joins its members' batches into one. Lightning does not expose the mode.
    combined = getattr(getattr(trainer, "_active_loop", None), "_combined_loader", None)
    if len(flat) > 1 and getattr(combined, "_mode", "sequential") == "sequential":
        return flat
    return [("", loader) for _, loader in flat[:1]]


def warn_of_dropped_clips(label: str, loader: Any) -> None:
    """Warn if the loader leaves out the clips that do not fill a batch, or a round of the ranks."""
    samplers = getattr(loader, "batch_sampler", None), getattr(loader, "sampler", None)
    if any(getattr(part, "drop_last", False) for part in (loader, *samplers)):
        warnings.warn(
            f"The dataloader of {label!r} has drop_last=True, so its last clips may go unscored and the scores change "
            "with the batch size and the number of ranks. Set drop_last=False.",
            stacklevel=2,
        )


def is_cut_short(trainer: Any, loader: Any, batches: int) -> bool:
    """Tell whether a pass that has ended after this many batches met a limit such as ``limit_val_batches``."""
    limit = trainer.limit_test_batches if trainer.testing else trainer.limit_val_batches
    if isinstance(limit, float) and limit == 1:
        return False
    try:
        return batches < len(loader)
    except (TypeError, NotImplementedError):
        return bool(batches >= limit)


def _flatten(loaders: Any, path: list[str]) -> list[tuple[str, Any]]:
    if not isinstance(loaders, Mapping | list | tuple):
        return [("_".join(path), loaders)]
    members = loaders.items() if isinstance(loaders, Mapping) else enumerate(loaders)
    return [found for key, member in members for found in _flatten(member, [*path, str(key)])]
