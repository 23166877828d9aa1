"""In which epochs each metric is scored."""

from collections.abc import Mapping, Sequence

from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.names import usual_name
from capmetrics_lightning.support.options import whole_number


class Schedule:
    """The ``every_n_epochs`` option of ``CaptionEvaluator``."""

    def __init__(
        self, metrics: Sequence[CaptionMetric], every_n_epochs: int | Mapping[str, int], *, are_default: bool
    ) -> None:
        names = [metric.name for metric in metrics]
        given = every_n_epochs if isinstance(every_n_epochs, Mapping) else dict.fromkeys(names, every_n_epochs)
        given = {name if name in names else usual_name(name): period for name, period in given.items()}
        unknown = sorted(set(given) - {*names, *(metric.registry_name for metric in metrics)})
        if unknown:
            raise ValueError(f"every_n_epochs names {unknown}, but the metrics are {names}.")
        if are_default:
            # It joins the default metrics unnamed.
            given = {"cider_r": given.get("cider_d", 1), **given}
        self.periods = [
            (metric, whole_number("every_n_epochs", given.get(metric.name, given.get(metric.registry_name, 1)), 1))
            for metric in metrics
        ]

    def due(self, epoch: int | None) -> list[CaptionMetric]:
        """Return the metrics of a pass in this epoch, counted from 0; outside training, all of them."""
        return [metric for metric, period in self.periods if epoch is None or (epoch + 1) % period == 0]
