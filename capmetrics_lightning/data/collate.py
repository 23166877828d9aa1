"""A collate function that keeps references with their sample."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils.data import default_collate

from capmetrics_lightning.data.events import Event


def collate_captions(samples: Sequence[Any]) -> Any:
    """Collate like PyTorch, but keep every list of strings or of ``Event`` whole, however long each sample's is.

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
    if all(_is_list_of(str, value) for value in values) or all(map(_holds_events, values)):
        return [list(value) for value in values]
    return _collate_fields(values)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)


def _holds_events(value: Any) -> bool:
    """The events of a video, or those of each of its annotations."""
    return _is_list_of(Event, value) or (
        isinstance(value, list | tuple) and all(_is_list_of(Event, one) for one in value)
    )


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
