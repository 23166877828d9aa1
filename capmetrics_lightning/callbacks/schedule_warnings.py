"""Pointing out an ``every_n_epochs`` that does not fit the Trainer, before a long run shows it."""

import math
from typing import Any

from capmetrics_lightning.evaluation.schedule import Schedule
from capmetrics_lightning.support.warning_types import SetupWarning, warn


def warn_of_missing_monitors(schedule: Schedule, trainer: Any, separator: str) -> None:
    """Warn of callbacks that will look for a score in an epoch that lacks it."""
    for metric, period in schedule.periods:
        endings = tuple(separator + key for key in metric.result_keys)
        for callback in trainer.callbacks if (trainer.check_val_every_n_epoch or 1) % period else ():
            watched = getattr(callback, "monitor", None)
            if isinstance(watched, str) and watched.endswith(endings) and _checks_unscored_epochs(callback, period):
                warn(
                    SetupWarning,
                    f"{type(callback).__name__} watches {watched!r}, but {metric.name} is scored only every "
                    f"{period} epochs, and it will fail on the missing key. Give ModelCheckpoint "
                    f"every_n_epochs={period}, and EarlyStopping strict=False.",
                )


def warn_if_never_due(schedule: Schedule, trainer: Any) -> None:
    """Warn of metrics whose first epoch lies beyond the end of training. The training data must be known."""
    validation_period = trainer.check_val_every_n_epoch or 1
    epochs = trainer.max_epochs if (trainer.max_epochs or 0) > 0 else math.inf
    limit = f"max_epochs is {epochs}"
    if trainer.max_steps > 0 and 0 < trainer.num_training_batches < math.inf:
        steps_an_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        if (last := math.ceil(trainer.max_steps / steps_an_epoch)) < epochs:
            epochs, limit = last, f"max_steps={trainer.max_steps} allows {last}"
    is_endless = trainer.num_training_batches == math.inf and (trainer.max_steps > 0 or epochs == math.inf)
    for metric, period in schedule.periods:
        is_late = math.lcm(period, validation_period) > epochs
        if period > 1 and (is_late or is_endless):
            also = f", validation runs every {validation_period}," if validation_period > 1 else ""
            reason = f"{limit}, so" if is_late else "the training data has no length. Unless that ends in time,"
            warn(
                SetupWarning,
                f"{metric.name} is scored every {period} epochs{also} and {reason} it will never be scored while "
                "fitting.",
            )


def _checks_unscored_epochs(callback: Any, period: int) -> bool:
    if hasattr(callback, "every_n_epochs"):
        return bool((callback.every_n_epochs or 1) % period)
    return bool(getattr(callback, "strict", False))
