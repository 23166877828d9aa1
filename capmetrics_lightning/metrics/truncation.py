"""What metrics do about a model that reads only so much of a text."""

from collections.abc import Iterable

from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.support.warning_types import CoverageWarning, warn

_REMEDY = "Score a paragraph sentence by sentence, or use a model with a longer context"


def is_truncated(metric: CaptionMetric, caption: bool, references: Iterable[bool]) -> bool:
    """Given which of a sample's texts were cut, return its mark. A reward must not blame a caption for a reference."""
    return caption or (not metric.is_reward and any(references))


def warn_of_truncation(
    metric: CaptionMetric, truncated: Iterable[bool], context_length: int | None = None, remedy: str = _REMEDY
) -> None:
    """If any sample is marked, say that texts did not fit the model's context, and how many tokens that has."""
    if not any(truncated):
        return
    size = "" if context_length is None else f" of {context_length} tokens"
    effect = (
        "As a reward, it gives such a caption no more than an empty one"
        if metric.is_reward
        else f"report().counts['truncated'] counts the samples. {remedy}"
    )
    warn(
        CoverageWarning,
        f"{type(metric).__name__} ignores the end of texts that are longer than its model's context{size}. {effect}.",
    )
