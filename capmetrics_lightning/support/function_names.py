"""Naming a user's function, such as a tokenizer or a parser, in signatures, caches and state."""

import sys
import uuid
from typing import Any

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
