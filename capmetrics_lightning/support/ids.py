"""Clip ids: always strings, whatever form they arrive in, and how messages name samples."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

Value = TypeVar("Value")


def clip_id(value: Any) -> str:
    """Return a string as it is, and an integer or a 0-d integer tensor as its decimal string."""
    if type(value) is str:
        return value
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(plain, str):
        return str.__str__(plain)
    if isinstance(plain, bool) or not isinstance(plain, int):
        raise TypeError(f"An id must be a string or an integer, not {value!r:.80}.")
    return str(operator.index(plain))


def by_clip_id(values: Mapping[Any, Value], what: str) -> dict[str, Value]:
    """Return the mapping with string ids, refusing ids such as 7 and "7" that would become one."""
    converted: dict[str, Value] = {}
    for key, value in values.items():
        name = clip_id(key)
        if name in converted:
            raise ValueError(f"The {what} hold the id {name!r} twice, as a string and as a number. Keep one of them.")
        converted[name] = value
    return converted


def look_up(values: Mapping[Any, Value], name: str) -> Value | None:
    """Return the value of a clip from a mapping whose keys may still be integers, or None."""
    if name in values:
        return values[name]
    number = as_integer(name)
    return None if number is None else values.get(number)


def as_integer(name: str) -> int | None:
    """Return the integer whose decimal string is exactly ``name``, if there is one."""
    try:
        number = int(name)
    except ValueError:
        return None
    return number if str(number) == name else None


def some(names: Sequence[Any], limit: int = 5) -> str:
    """Quote the first few ids for a message."""
    return ", ".join(f"{name!r:.80}" for name in names[:limit]) + (", ..." if len(names) > limit else "")


def sample_name(position: int, ids: Sequence[str] | None) -> str:
    """Name a sample in a message."""
    return f"sample {position}" if ids is None else f"sample {position} (id {ids[position]!r})"


def check_length(length: int, argument: str, captions: list[Any], ids: list[str] | None, hint: str = "") -> None:
    """Raise unless ``argument`` has one entry a caption."""
    if length == len(captions):
        return
    lacking = (
        f"{sample_name(length, ids)} has none" if length < len(captions) else f"sample {len(captions)} has no caption"
    )
    raise ValueError(
        f"There are {len(captions)} captions but {length} entries in {argument}: {lacking}. "
        f"Pass one entry a caption. {hint}".rstrip()
    )
