"""One process's requests to a judge: their cap, time-outs, retries and costs."""

import os
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

import torch.distributed as distributed

from capmetrics_lightning.judge.reply import JudgeError, Unavailable, count_tokens
from capmetrics_lightning.judge.workers import in_a_thread

FIRST_DELAY = 0.5
_LONGEST_DELAY = 20.0
# After this many requests in a row have failed for good, the fault is taken to be the server's.
_OUTAGE = 3


@dataclass(frozen=True)
class Usage:
    """What a judge has cost this process.

    Attributes:
        requests: Requests that were sent, retries included.
        cached: Replies that came from the cache.
        prompt_tokens: With ``completion_tokens``, as the server counts them.
        failed: Samples that were left without a verdict, since no try gave a usable reply.
    """

    requests: int = 0
    cached: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failed: int = 0

    def __str__(self) -> str:
        return (
            f"{self.requests:,} requests, {self.cached:,} cached replies, {self.prompt_tokens:,} prompt tokens, "
            f"{self.completion_tokens:,} completion tokens"
        ) + (f", {self.failed:,} failed samples" if self.failed else "")


@dataclass(frozen=True)
class Limits:
    """The options of ``Judge`` that bound its requests."""

    concurrency: int
    timeout: float
    retries: int
    max_requests: int | None


class Traffic:
    """Shared by all threads.

    Args:
        holds_stalled_calls: Whether a call that has timed out still counts as running. A local model must not be
            entered again while it works, whereas a connection is simply given up.
    """

    def __init__(self, limits: Limits, *, holds_stalled_calls: bool) -> None:
        self.process = os.getpid()
        self._limits = limits
        self._calls = threading.Semaphore(limits.concurrency) if holds_stalled_calls else None
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._answered = 0
        self._failed_in_a_row = 0
        self._last_failure = ""
        self._paused_until = 0.0
        self._jitter = random.Random()

    @property
    def usage(self) -> Usage:
        with self._lock:
            return Usage(**self._counts)

    def count(self, **amounts: int) -> None:
        with self._lock:
            self._counts.update(amounts)

    def try_again(self) -> None:
        """Give a judge that was given up on another chance, with one try a request until it answers."""
        with self._lock:
            self._failed_in_a_row = min(self._failed_in_a_row, _OUTAGE)

    def send(self, call: Callable[[], Any]) -> Any:
        """Return what ``call`` gives, trying again while the judge is unavailable."""
        # Otherwise a dead server would cost every sample of the pass all its time-outs.
        if self._failed_in_a_row > _OUTAGE + self._limits.concurrency:
            raise JudgeError(self._last_failure)
        failures = 0
        while True:
            answered = self._answered
            time.sleep(max(0.0, self._paused_until - time.monotonic()))
            try:
                return self._attempt(call)
            except Unavailable as error:
                delay = min(FIRST_DELAY * 2 ** min(failures, 10), _LONGEST_DELAY) * self._jitter.uniform(0.75, 1.25)
                if error.pause is not None:
                    self._paused_until = max(self._paused_until, time.monotonic() + error.pause)
                time.sleep(delay if error.may_pass and self._may_retry(failures + 1) else 0)
                # A rate limit that lets other requests through only asks for patience.
                failures += error.pause is None or self._answered == answered
                if not (error.may_pass and self._may_retry(failures)):
                    with self._lock:
                        self._failed_in_a_row += 1
                        self._last_failure = str(error)
                    raise

    def _may_retry(self, failures: int) -> bool:
        return failures <= self._limits.retries and self._failed_in_a_row < _OUTAGE

    def _attempt(self, call: Callable[[], Any]) -> Any:
        timeout, calls = self._limits.timeout, self._calls
        self._spend_a_request()
        if calls is None or calls.acquire(timeout=timeout):
            # The client's own time-out starts anew with every byte, and a function has none.
            future = in_a_thread(call)
            if calls is not None:
                future.add_done_callback(lambda _: calls.release())
            if wait([future], timeout).done:
                completion = future.result()
                asked, written = count_tokens(completion)
                with self._lock:
                    self._counts.update(prompt_tokens=asked, completion_tokens=written)
                    self._answered += 1
                    self._failed_in_a_row = 0
                return completion
        raise Unavailable(f"no reply came within timeout={timeout:g} seconds")

    def _spend_a_request(self) -> None:
        cap = self._limits.max_requests
        is_distributed = distributed.is_available() and distributed.is_initialized()
        rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if is_distributed else (0, 1)
        with self._lock:
            if cap is not None and self._counts["requests"] >= len(range(rank, cap, ranks)):
                share = "this rank's share of " if ranks > 1 else ""
                raise JudgeError(f"{share}max_requests={cap} is used up")
            self._counts["requests"] += 1
