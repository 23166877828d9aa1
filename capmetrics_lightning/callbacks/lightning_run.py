"""What the evaluation pass needs to know of a Lightning Trainer."""

import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from capmetrics_lightning.evaluation.boards import WandbBoard
from capmetrics_lightning.evaluation.publisher import Run
from capmetrics_lightning.evaluation.schedule import Schedule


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


def run_of(trainer: Any) -> Run:
    stage, folder = trainer.state.fn.value, partial(_default_folder, trainer)
    return Run(trainer.current_epoch, trainer.global_step, stage, folder, boards(trainer), trainer.is_global_zero)


def boards(trainer: Any) -> list[WandbBoard]:
    """Return the loggers that show more than scalars. The two namespaces define unrelated classes of each name."""
    at_step = partial(partial, step=trainer.global_step)
    return [
        WandbBoard(partial(getattr, one, "experiment"), at_step(one.log_metrics), at_step(one.log_table))
        for one in trainer.loggers
        if any(cls.__name__ == "WandbLogger" for cls in type(one).__mro__)
    ]


def _default_folder(trainer: Any) -> Path:
    """Return the folder ``captions`` beside the one where Lightning puts a run's checkpoints by default."""
    logger = trainer.logger
    root = str(getattr(logger, "save_dir", None) or trainer.default_root_dir)
    if "://" in root:
        raise ValueError(f"{root} is not a local folder. Give CaptionEvaluator an output_dir.")
    if logger is None:
        return Path(root, "captions")
    version = logger.version if isinstance(logger.version, str) else f"version_{logger.version}"
    return Path(root, str(logger.name), version, "captions")


def check_schedule(schedule: Schedule, trainer: Any, separator: str) -> None:
    """Point out now what would otherwise show after an epoch, or never."""
    validation_period = trainer.check_val_every_n_epoch or 1
    for metric, period in schedule.periods:
        if 0 < (trainer.max_epochs or 0) < period:
            warnings.warn(
                f"{metric.name} is scored every {period} epochs and max_epochs is {trainer.max_epochs}, so it "
                "will never be scored while fitting.",
                stacklevel=2,
            )
        endings = tuple(separator + key for key in metric.result_keys)
        for callback in trainer.callbacks if validation_period % period else ():
            watched = getattr(callback, "monitor", None)
            if isinstance(watched, str) and watched.endswith(endings) and _looks_between(callback, period):
                warnings.warn(
                    f"{type(callback).__name__} watches {watched!r}, but {metric.name} is scored only every "
                    f"{period} epochs, and it will fail on the missing key. Give ModelCheckpoint "
                    f"every_n_epochs={period}, and EarlyStopping strict=False.",
                    stacklevel=2,
                )


def _looks_between(callback: Any, period: int) -> bool:
    if hasattr(callback, "every_n_epochs"):
        return bool((callback.every_n_epochs or 1) % period)
    return bool(getattr(callback, "strict", False))
