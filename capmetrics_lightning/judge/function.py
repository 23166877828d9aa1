"""A user's function as the judge."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from capmetrics_lightning.judge.reply import Messages, Unreadable


class JudgeFunction:
    """Calls a function with the prompt, or with chat messages if its first parameter is named ``messages``."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.iscoroutinefunction(function):
            raise TypeError("The judge must be a plain function, not an async one. It is called from threads.")
        self._function = function
        self.takes_messages = False
        with suppress(TypeError, ValueError):
            self.takes_messages = next(iter(inspect.signature(function).parameters), "") == "messages"

    def __call__(self, messages: Messages, logprobs: bool) -> Any:
        """Return the function's text, or its chat completion as a dict."""
        question = messages if self.takes_messages else "\n\n".join(message["content"] for message in messages)
        try:
            with torch.no_grad():
                result = self._function(question)
        except Exception as error:
            raise Unreadable(f"the judge's function raised {error!r:.200}") from None
        return result.model_dump() if hasattr(result, "model_dump") else result
