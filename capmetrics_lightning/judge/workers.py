"""Threads that work beside the user's program, and never keep it from ending."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import torch

Value = TypeVar("Value")


class Workers:
    """Runs tasks in order, ``limit`` at a time. A ``ThreadPoolExecutor`` would pay for its whole queue at exit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._threads = 0
        self._lock = threading.Lock()

    def submit(self, task: Callable[[], Value]) -> "Future[Value]":
        future: Future[Value] = Future()
        with self._lock:
            self._waiting.append((task, future))
            if self._threads < self._limit:
                in_a_thread(self._work)
                self._threads += 1
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                task, future = self._waiting.popleft()
            _run(task, future)


def in_a_thread(task: Callable[[], Value]) -> "Future[Value]":
    """Start a task on a thread of its own, which the caller may stop waiting for."""
    future: Future[Value] = Future()
    # A new thread starts on GPU 0, where every rank's local model would then send its inputs.
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None

    def run() -> None:
        if gpu is not None:
            torch.cuda.set_device(gpu)
        _run(task, future)

    threading.Thread(target=run, name="capmetrics-judge", daemon=True).start()
    return future


def _run(task: Callable[[], Value], future: "Future[Value]") -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
