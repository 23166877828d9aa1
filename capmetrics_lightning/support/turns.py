"""Threads score in turn, since metrics share tokenizers and models. One that only waits gives its turn away."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_thread = threading.local()


@contextmanager
def taking_turns() -> Iterator[None]:
    """Run the block while no other thread is in such a block."""
    with _lock:
        _thread.has_turn = True
        try:
            yield
        finally:
            _thread.has_turn = False


@contextmanager
def letting_others_score() -> Iterator[None]:
    """Give up this thread's turn, if it has one, until the end of the block."""
    if has_turn := getattr(_thread, "has_turn", False):
        _lock.release()
    try:
        yield
    finally:
        if has_turn:
            _lock.acquire()
