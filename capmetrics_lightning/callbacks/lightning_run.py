"""What the evaluation pass needs to know of a Lightning Trainer."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from capmetrics_lightning.evaluation.boards import Board, MLflowBoard, TensorBoard, WandbBoard
from capmetrics_lightning.evaluation.publisher import Run
from capmetrics_lightning.support.storage import join
from capmetrics_lightning.support.warning_types import CoverageWarning, warn

Weights = tuple[int | None, int | None, str | None]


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
        warn(
            CoverageWarning,
            f"The dataloader of {label!r} has drop_last=True, so its last clips may go unscored and the scores change "
            "with the batch size and the number of ranks. Set drop_last=False.",
        )


def hit_batch_limit(trainer: Any, loader: Any, batches: int) -> bool:
    """Tell whether a pass that has ended after this many batches met a limit such as ``limit_val_batches``."""
    limit = trainer.limit_test_batches if trainer.testing else trainer.limit_val_batches
    if isinstance(limit, float) and limit == 1:
        return False
    try:
        return batches < len(loader)
    except (TypeError, NotImplementedError):
        return bool(batches >= limit)


def set_nan_for_missing_monitors(trainer: Any, keys: list[str]) -> None:
    """Show NaN to whatever monitors one of these keys and would end training for want of it. Loggers get nothing."""
    for watcher in (*trainer.callbacks, *trainer.lr_scheduler_configs):
        if getattr(watcher, "monitor", None) in keys:
            trainer.callback_metrics[watcher.monitor] = torch.tensor(torch.nan)
            # EarlyStopping would take the NaN for divergence, or for a pass without improvement.
            if hasattr(watcher, "check_finite") and trainer.state.fn == "fit":
                watcher.check_finite = False
                watcher.wait_count -= 1


def restore_patience(trainer: Any, keys: list[str]) -> None:
    """Keep EarlyStopping from counting a pass that the key which it monitors cannot rank."""
    for callback in trainer.early_stopping_callbacks:
        if callback.monitor in keys:
            callback.wait_count -= 1


def demote_checkpoints(trainer: Any, scores: Mapping[str, float]) -> None:
    """Let any later pass replace a checkpoint that was kept for one of these scores, which cannot rank."""
    for callback in trainer.checkpoint_callbacks:
        for path, score in callback.best_k_models.items() if getattr(callback, "monitor", None) in scores else ():
            if score == torch.tensor(scores[callback.monitor], dtype=score.dtype):
                worst = torch.full_like(score, torch.inf if callback.mode == "min" else -torch.inf)
                callback.best_k_models[path], callback.kth_best_model_path, callback.kth_value = worst, path, worst


def epoch_and_step(checkpoint: Mapping[str, Any]) -> tuple[int, int]:
    """Return the last epoch that ran. A checkpoint saved after fitting names the next as its own."""
    progress = checkpoint.get("loops", {}).get("fit_loop", {}).get("epoch_progress")
    last = max(0, progress["current"]["started"] - 1) if progress else checkpoint["epoch"]
    return min(last, checkpoint["epoch"]), checkpoint["global_step"]


def _flatten(loaders: Any, path: list[str]) -> list[tuple[str, Any]]:
    if not isinstance(loaders, Mapping | list | tuple):
        return [("_".join(path), loaders)]
    members = loaders.items() if isinstance(loaders, Mapping) else enumerate(loaders)
    return [found for key, member in members for found in _flatten(member, [*path, str(key)])]


def current_run(trainer: Any) -> Run:
    stage, folder = trainer.state.fn.value, None if trainer.fast_dev_run else partial(_default_folder, trainer)
    return Run(trainer.current_epoch, trainer.global_step, stage, folder, boards(trainer), trainer.is_global_zero)


def boards(trainer: Any) -> list[Board]:
    """Return the loggers that show more than scalars."""
    # Lightning logs scalars at this count, which its checkpoints store. `global_step` counts every optimizer's steps.
    step = trainer.fit_loop.epoch_loop.on_save_checkpoint().get("_batches_that_stepped", trainer.global_step)
    return [board for logger in trainer.loggers if (board := _board(logger, step)) is not None]


def _board(logger: Any, step: int) -> Board | None:
    # The two namespaces define unrelated classes of each name.
    kinds = {cls.__name__ for cls in type(logger).__mro__}
    if "WandbLogger" in kinds:
        log, log_table = partial(logger.log_metrics, step=step), partial(logger.log_table, step=step)
        return WandbBoard(lambda: logger.experiment, log, log_table)
    if "TensorBoardLogger" in kinds:
        return TensorBoard(lambda: logger.experiment, step)
    if "MLFlowLogger" in kinds:
        return MLflowBoard(lambda: (logger.experiment, logger.run_id), step)
    return None


def _default_folder(trainer: Any) -> str:
    """Return the folder ``captions`` beside the one where Lightning puts a run's checkpoints by default."""
    logger = trainer.logger
    root = str(getattr(logger, "save_dir", None) or trainer.default_root_dir)
    if logger is None:
        return join(root, "captions")
    version = logger.version if isinstance(logger.version, str) else f"version_{logger.version}"
    return join(root, str(logger.name), version, "captions")
