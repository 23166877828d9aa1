"""The warning of metrics whose model reads only so much of a text."""

import warnings

from capmetrics_lightning.metrics.base import CaptionMetric

_REMEDY = "Score a paragraph sentence by sentence, or use a model with a longer context"


def warn_of_truncation(metric: CaptionMetric, context_length: int | None = None, remedy: str = _REMEDY) -> None:
    """Say that some texts did not fit the model's context, and how many tokens that has if it is known."""
    size = "" if context_length is None else f" of {context_length} tokens"
    warnings.warn(
        f"{type(metric).__name__} ignores the end of texts that are longer than its model's context{size}. "
        f"report().counts['truncated'] counts the samples. {remedy}.",
        stacklevel=3,
    )
