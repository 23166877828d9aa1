"""The Trainer behind an event. It gives callbacks neither itself, nor its loggers, nor the wrapper of its model."""

import inspect
from typing import Any


def calling_trainer() -> Any:
    """Return the nearest Trainer among the callers, or None."""
    from transformers import Trainer

    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    return frame and frame.f_locals["self"]
