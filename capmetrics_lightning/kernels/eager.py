"""Keeping ``torch.compile`` out of code that works on text and in host memory."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def eager(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function so that a compiled step calls it as it is. Tracing NumPy's and numba's calls would fail."""
    untraced: list[Callable[Arguments, Result]] = []

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # Disabling the compiler imports it, which takes seconds. Nothing is compiled before it has been imported.
        if not untraced and "torch._dynamo" in sys.modules:
            untraced.append(sys.modules["torch"].compiler.disable(function))
        return untraced[0](*args, **kwargs) if untraced else function(*args, **kwargs)

    return call
