"""Leaving the user's random numbers alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Restore the global generators of Python and NumPy, from which libraries draw as they load."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
