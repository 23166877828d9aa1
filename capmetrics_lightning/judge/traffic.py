"""One process's requests to a judge: their cap, retries, rate limits and costs."""

import os
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.distributed as distributed

from capmetrics_lightning.judge.reply import JudgeError, Unavailable, count_tokens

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
    rate_limit_wait: float
    max_requests: int | None


class Traffic:
    """Shared by all threads."""

    def __init__(self, limits: Limits) -> None:
        self.process = os.getpid()
        self._limits = limits
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._failed_in_a_row = 0
        self._last_failure = ""
        self._paused_until = 0.0
        # The first and the latest moment of the present rate limit.
        self._limited_since: float | None = None
        self._limited_until = 0.0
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
        failures, delay = 0, FIRST_DELAY
        while True:
            while (rest := self._paused_until - time.monotonic()) > 0:
                time.sleep(rest)
            try:
                return self._attempt(call)
            except Unavailable as error:
                if error.pause is None:
                    self._limited_since, failures = None, failures + 1
                    goes_on = error.may_pass and failures <= self._limits.retries and self._failed_in_a_row < _OUTAGE
                else:
                    goes_on = self._waits_out(error.pause)
                if not goes_on:
                    with self._lock:
                        self._failed_in_a_row += 1
                        self._last_failure = str(error)
                    raise
                time.sleep(delay * self._jitter.uniform(0.75, 1.25))
                # A server that names a pause is taken at its word.
                delay = FIRST_DELAY if error.pause else min(2 * delay, _LONGEST_DELAY)

    def _waits_out(self, pause: float) -> bool:
        """Hold all requests off for the pause, unless none would by then have got through for too long."""
        with self._lock:
            now = time.monotonic()
            # Refusals of an earlier pass say nothing of this one.
            is_new = now - self._limited_until > self._limits.rate_limit_wait + 2 * _LONGEST_DELAY
            if self._limited_since is None or is_new:
                self._limited_since = now
            self._limited_until = now
            if now + pause - self._limited_since > self._limits.rate_limit_wait:
                return False
            self._paused_until = max(self._paused_until, now + pause)
            return True

    def _attempt(self, call: Callable[[], Any]) -> Any:
        self._spend_a_request()
        completion = call()
        asked, written = count_tokens(completion)
        with self._lock:
            self._counts.update(prompt_tokens=asked, completion_tokens=written)
            self._failed_in_a_row, self._limited_since = 0, None
        return completion

    def _spend_a_request(self) -> None:
        cap = self._limits.max_requests
        is_distributed = distributed.is_available() and distributed.is_initialized()
        rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if is_distributed else (0, 1)
        with self._lock:
            if cap is not None and self._counts["requests"] >= len(range(rank, cap, ranks)):
                share = "this rank's share of " if ranks > 1 else ""
                raise JudgeError(f"{share}max_requests={cap} is used up")
            self._counts["requests"] += 1
