"""A user's function as the judge."""

import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from capmetrics_lightning.judge.reply import Messages, Unavailable, Unreadable
from capmetrics_lightning.judge.workers import in_a_thread


class JudgeFunction:
    """Calls a function with the prompt, or with chat messages if its first parameter is named ``messages``."""

    def __init__(self, function: Callable[..., Any], concurrency: int, timeout: float) -> None:
        if inspect.iscoroutinefunction(function):
            raise TypeError("The judge must be a plain function, not an async one. It is called from threads.")
        self._function, self._concurrency, self._timeout = function, concurrency, timeout
        self._calls_by_process: dict[int, threading.Semaphore] = {}
        self.takes_messages = False
        with suppress(TypeError, ValueError):
            self.takes_messages = next(iter(inspect.signature(function).parameters), "") == "messages"

    def __call__(self, messages: Messages, logprobs: bool) -> Any:
        """Return the function's text, or its chat completion as a dict."""
        # A call that has timed out still counts as running: a local model must not be entered again while it works.
        calls = self._calls_by_process.setdefault(os.getpid(), threading.Semaphore(self._concurrency))
        if calls.acquire(timeout=self._timeout):
            future = in_a_thread(partial(self._call, messages))
            future.add_done_callback(lambda _: calls.release())
            if wait([future], self._timeout).done:
                return future.result()
        raise Unavailable(f"no reply came within timeout={self._timeout:g} seconds")

    def _call(self, messages: Messages) -> Any:
        question = messages if self.takes_messages else "\n\n".join(message["content"] for message in messages)
        try:
            with torch.no_grad():
                result = self._function(question)
        except Exception as error:
            raise Unreadable(f"the judge's function raised {error!r:.200}") from None
        return result.model_dump() if hasattr(result, "model_dump") else result
