"""What a metric finds wrong with a sample while it measures, kept in the sample's explanation.

Explanations are gathered with the scores, so a decision that rests on remarks depends on neither batches nor ranks.
"""

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.support.warning_types import CoverageWarning, warn


def with_remark(explanation: str, *remarks: str) -> str:
    """Add each remark that is not empty as a line of its own."""
    return "\n".join(filter(None, (explanation, *remarks)))


def count_remarks(records: Records, remark: str) -> int:
    """Return how many samples have this remark."""
    return sum(remark in explanation.split("\n") for explanation in records.details)


def warn_of_unscorable(metric: CaptionMetric, batch: Batch, measured: Measured) -> Measured:
    """Say why samples are skipped whatever their captions, which is the last line of their explanations."""
    for position, (skipped, explanation) in enumerate(zip(measured.skipped, measured.details or (), strict=False)):
        if skipped and explanation:
            name, reason = type(metric).__name__, explanation.rpartition("\n")[2]
            message = f"{name} has no score for {sample_name(position, batch.ids)} and any like it: {reason}."
            warn(CoverageWarning, message, topic=f"{name}: {reason}")
    return measured
