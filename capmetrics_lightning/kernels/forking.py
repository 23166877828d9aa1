"""Working in a forked process."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST_PROCESS = os.getpid()


@contextmanager
def fork_safe() -> Iterator[None]:
    """Keep torch to one thread within the block, if this process is a fork.

    A fork inherits the parent's OpenMP pool without its threads, and waits for them for ever in its first parallel
    operation. Evaluation scripts that use ``multiprocessing.Pool`` would hang.
    """
    torch = sys.modules.get("torch")
    if os.getpid() == _FIRST_PROCESS or torch is None or (threads := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
