"""Naming a user's function, such as a tokenizer or a parser, in signatures, caches and state."""

import hashlib
import inspect
import re
import sys
import uuid
from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

_DEEPEST = 10

_first_of_name: dict[str, object] = {}


def qualified_name(named: Any) -> str:
    """Return the module and name of a function or class."""
    # A spawned process knows the main script by another name.
    return f"{_module(named).replace('__mp_main__', '__main__')}.{named.__qualname__}"


def identify(function: object) -> tuple[str, str, str]:
    """Return a callable's name, an identity that no other has, and an identity that lasts.

    The last is the name where that is enough to find the function again, and otherwise the second.
    """
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    name = qualified_name(named)
    identity = f"{name}:{uuid.uuid4().hex}"
    importable = getattr(sys.modules.get(_module(named)), named.__qualname__, None) is function
    # A notebook may define a function anew, under the same name.
    lasts = importable and _first_of_name.setdefault(name, function) is function
    return name, identity, name if lasts else identity


def _module(named: Any) -> str:
    return getattr(named, "__module__", None) or "builtins"


def code_digest(function: object) -> str:
    """Return a hash of a callable's code and of the values bound to it, the same in every process of one Python."""
    return hashlib.blake2b(_described(function, 0).encode(errors="replace"), digest_size=4).hexdigest()


def _described(value: Any, depth: int) -> str:
    parts: Iterable[Any]
    if isinstance(value, CodeType):
        parts = value.co_code, value.co_consts, value.co_names
    elif isinstance(value, FunctionType):
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, inspect.getclosurevars(value).nonlocals
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, MethodType):
        parts = value.__func__, getattr(value.__self__, "__dict__", None)
    elif depth == 0 and isinstance(call := getattr(value, "__call__", None), MethodType):  # noqa: B004
        parts = [call]
    elif isinstance(value, list | tuple | set | frozenset | dict):
        parts = value.items() if isinstance(value, dict) else value
    else:
        return re.sub(r" at 0x\w+", "", repr(value))
    # A function may hold itself.
    texts = [_described(part, depth + 1) for part in parts] if depth < _DEEPEST else []
    return f"({','.join(sorted(texts) if isinstance(value, set | frozenset) else texts)})"
