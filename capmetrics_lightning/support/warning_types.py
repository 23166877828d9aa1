"""The types of our warnings, and saying each once. A warning never stands for a number that we know to be wrong."""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class CaptionWarning(UserWarning):
    """The base of all the library's warnings."""


class WithheldWarning(CaptionWarning):
    """A score or an interval is not given, since it would be wrong. The message has the reason."""


class CoverageWarning(CaptionWarning):
    """A score is right for what it covers, which is not all clips, or not all of their text."""


class InputWarning(CaptionWarning):
    """The input is unusual, and only you can tell whether it is meant. The message says how it was read."""


class ComparisonWarning(CaptionWarning):
    """Scores are right, but do not bear a comparison or a ranking that you may make with them."""


class SetupWarning(CaptionWarning):
    """An option or a callback will not have the effect that you probably want. No score changes."""


class StorageWarning(CaptionWarning):
    """A cache, a file or a logger could not be used, and the work goes on without it. No score changes."""


class CacheWarning(StorageWarning):
    """A cache cannot be kept, so later runs will do the work again."""


_said: ContextVar[set[str] | None] = ContextVar("said", default=None)


def warn(kind: type[CaptionWarning], message: str, *, topic: str | None = None) -> None:
    """Warn, unless the enclosing ``warning_once`` has heard it. ``topic`` stands for a message whose details vary."""
    said = _said.get()
    if said is None or (topic or message) not in said:
        warnings.warn(message, kind, stacklevel=3)
        if said is not None:
            said.add(topic or message)


@contextmanager
def warning_once(said: set[str] | None = None) -> Iterator[None]:
    """Give each warning once in the block, or in all blocks that share ``said``. The outermost block decides.

    Python's own memory of warnings does not serve: any change of the filters clears it, and trainers make many.
    """
    outer = _said.get()
    token = _said.set(outer if outer is not None else set() if said is None else said)
    try:
        yield
    finally:
        _said.reset(token)


class _AllSaid(set[str]):
    def __contains__(self, topic: object) -> bool:
        return True


@contextmanager
def without_warnings() -> Iterator[None]:
    """Give none of our warnings in the block, and let none of them count as given."""
    token = _said.set(_AllSaid())
    try:
        yield
    finally:
        _said.reset(token)


def warns_once(method: Method) -> Method:
    """Make a method give each warning once in the life of its object."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with warning_once(vars(self).setdefault("_warned", set())):
            return method(self, *args, **kwargs)

    return cast(Method, wrapper)
