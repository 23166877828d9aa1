"""A collate function that keeps references with their sample."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils.data import default_collate


def collate_captions(samples: Sequence[Any]) -> Any:
    """Collate like PyTorch, but keep every list of strings whole, however many strings each sample has.

    The default collation regroups such lists by position and fails when their lengths differ. Samples may be
    mappings or tuples, nested to any depth. A field named ``references`` is always kept whole.

    Example:
        >>> batch = collate_captions([{"ids": 1, "references": ["a dog"]}, {"ids": 2, "references": ["a cat", "cats"]}])
        >>> batch["ids"], batch["references"]
        (tensor([1, 2]), [['a dog'], ['a cat', 'cats']])
    """
    # A whole sample such as (id, path) is a record, although it holds nothing but strings.
    return _collate_fields(samples) if isinstance(samples[0], tuple) else _collate(samples)


def _collate(values: Sequence[Any]) -> Any:
    if all(isinstance(value, list | tuple) and all(isinstance(item, str) for item in value) for value in values):
        return [list(value) for value in values]
    return _collate_fields(values)


def _collate_fields(values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, Mapping):
        columns = {key: [value[key] for value in values] for key in first}
        return {key: _keep(column) if key == "references" else _collate(column) for key, column in columns.items()}
    if isinstance(first, list | tuple) and all(len(value) == len(first) for value in values):
        fields = [_collate(column) for column in zip(*values, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    return default_collate(list(values))


def _keep(references: list[Any]) -> list[Any]:
    return [list(clip) if isinstance(clip, tuple) else clip for clip in references]
