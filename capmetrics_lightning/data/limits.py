"""The largest inputs that are accepted. Each is far above any published data set, and beyond it work would stall."""

from collections.abc import Sequence
from typing import Any

MAX_CAPTION_CHARACTERS = 100_000
MAX_REFERENCES_PER_CLIP = 10_000
MAX_JSON_DEPTH = 100
MAX_UNPACKED_BYTES = 2**30
# Captions pack to a twentieth at best. Small archives are spared this limit, since they cost little.
MAX_PACKING_RATIO = 200
_SMALL_UNPACKED_BYTES = 2**26
_MEMORY_FOR_ANY_TABLE = 2**28


def check_caption_length(caption: str, owner: str) -> None:
    """Refuse a text that is too long to be a caption. ``owner`` starts the message."""
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise ValueError(
            f"{owner} has {len(caption):,} characters, and the limit is {MAX_CAPTION_CHARACTERS:,}. "
            "Check that it is one caption, or shorten it."
        )


def cut_long_captions(captions: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Return generated captions cut to the limit, and the positions of the samples that were cut.

    A sample may also be a list of captions or of events. What is not text is left for the metric to refuse.
    """
    kept = list(map(_cut, captions))
    return kept, [position for position, (old, new) in enumerate(zip(captions, kept, strict=True)) if old is not new]


def _cut(value: Any) -> Any:
    """Return the very same object unless something in it is too long."""
    if isinstance(value, str):
        return value[:MAX_CAPTION_CHARACTERS] if len(value) > MAX_CAPTION_CHARACTERS else value
    if not isinstance(value, list | tuple):
        return value
    items, positions = cut_long_captions(value)
    return getattr(value, "_make", type(value))(items) if positions else value


def check_reference_count(references: Sequence[object], owner: str) -> None:
    """Refuse more references than one clip can sensibly have."""
    if len(references) > MAX_REFERENCES_PER_CLIP:
        raise ValueError(
            f"There are {len(references):,} references for {owner}, and the limit is {MAX_REFERENCES_PER_CLIP:,}. "
            "Check that the ids tell the clips apart."
        )


def memory_to_unpack(packed: int) -> int:
    """Return how many bytes of memory it may take to read a spreadsheet or Parquet of ``packed`` bytes."""
    return _MEMORY_FOR_ANY_TABLE + 2 * MAX_PACKING_RATIO * packed


def check_unpacked_size(size: int, packed: int) -> None:
    """Refuse an archive of ``packed`` bytes that unpacks to too much."""
    limit = min(MAX_UNPACKED_BYTES, max(MAX_PACKING_RATIO * packed, _SMALL_UNPACKED_BYTES))
    if size > limit:
        raise ValueError(
            f"The archive unpacks to more than the limit of {limit:,} bytes for its size. If it is what you mean, "
            "unpack it first."
        )
