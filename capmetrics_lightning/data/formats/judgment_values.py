"""Checked values from the records of public sets of judgments."""

from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.records import fields_of

# A record, after the words that say where it is.
Placed = tuple[str, Any]

_ANY = Wanted("predictions")


def values_of(record: Any, place: str, /, **kinds: type) -> list[Any]:
    fields_of(record, _ANY, place)
    for key, kind in kinds.items():
        if key not in record:
            raise ValueError(f"In {place}, the key {key!r} is missing.")
        if not isinstance(record[key], kind):
            raise ValueError(f"In {place}, {key!r} is {record[key]!r:.80}, but must be a {kind.__name__}.")
    return [record[key] for key in kinds]
