"""The reference captions of a data set."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from capmetrics_lightning.data.ids import by_clip_id, clip_id


class ClipReferences(tuple[str, ...]):
    """The references of one clip. Its type tells it apart from the tuples that default collation makes."""

    @cached_property
    def digest(self) -> int:
        """A signed 64-bit number that depends on the texts and their order, the same in every process."""
        text = f"{list(map(len, self))}{''.join(self)}"
        digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)


def clip_references(value: Any, owner: str) -> ClipReferences:
    """Check the references of one clip. ``owner`` names it in errors."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        raise TypeError(f"The references of {owner} are the bare string {value!r:.80}. Wrap it in a list.")
    if value is not None and not isinstance(value, Sequence):
        raise TypeError(f"The references of {owner} must be a list of strings, not {type(value).__name__}.")
    if not value:
        raise ValueError(f"There are no references for {owner}. Give it at least one, or leave it out.")
    for position, reference in enumerate(value):
        if not isinstance(reference, str):
            raise TypeError(
                f"Reference {position} of {owner} must be a string, not {reference!r:.80}. Pass the caption's text."
            )
    return value if isinstance(value, ClipReferences) else ClipReferences(value)


class References(Mapping[str, Sequence[str]]):
    """A read-only mapping from clip id to reference captions, checked once.

    Args:
        captions: One or more captions for each id. Integer ids become their decimal strings.

    Example:
        >>> references = References({7: ["a dog runs", "a puppy is running"]})
        >>> list(references), references[7]
        (['7'], ('a dog runs', 'a puppy is running'))
    """

    def __init__(self, captions: Mapping[Any, Sequence[str]]) -> None:
        if not isinstance(captions, Mapping):
            raise TypeError(f"References takes a mapping from clip id to captions, not {type(captions).__name__}.")
        self._clips = {
            name: clip_references(value, f"clip {name!r}") for name, value in by_clip_id(captions, "references").items()
        }

    def __getitem__(self, key: str | int) -> ClipReferences:
        try:
            return self._clips[clip_id(key)]
        except TypeError:
            raise KeyError(key) from None

    def find(self, ids: Sequence[str]) -> list[ClipReferences | None]:
        """Return the references of each string id, or None where there are none."""
        return list(map(self._clips.get, ids))

    def __iter__(self) -> Iterator[str]:
        return iter(self._clips)

    def __len__(self) -> int:
        return len(self._clips)

    def __repr__(self) -> str:
        return f"References({len(self)} clips, {sum(map(len, self._clips.values()))} captions)"


def as_references(captions: Mapping[Any, Sequence[str]]) -> References:
    """Return ``captions`` as a ``References``, without copying one."""
    return captions if isinstance(captions, References) else References(captions)
