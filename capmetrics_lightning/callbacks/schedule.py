"""In which epochs each metric is scored."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.support.options import whole_number


class Schedule:
    """The ``every_n_epochs`` option of ``CaptionEvaluator``."""

    def __init__(self, metrics: Sequence[CaptionMetric], every_n_epochs: int | Mapping[str, int]) -> None:
        names = [metric.name for metric in metrics]
        given = every_n_epochs if isinstance(every_n_epochs, Mapping) else dict.fromkeys(names, every_n_epochs)
        unknown = sorted(set(given) - {*names, *(metric.registry_name for metric in metrics)})
        if unknown:
            raise ValueError(f"every_n_epochs names {unknown}, but the metrics are {names}.")
        self._periods = [
            (metric, whole_number("every_n_epochs", given.get(metric.name, given.get(metric.registry_name, 1)), 1))
            for metric in metrics
        ]

    def due(self, trainer: Any) -> list[CaptionMetric]:
        """Return the metrics of the pass that is starting."""
        always = trainer.state.fn != "fit" or trainer.sanity_checking
        return [metric for metric, period in self._periods if always or (trainer.current_epoch + 1) % period == 0]

    def check_fit(self, trainer: Any, separator: str) -> None:
        """Point out now what would otherwise show after an epoch, or never."""
        validation_period = trainer.check_val_every_n_epoch or 1
        for metric, period in self._periods:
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
