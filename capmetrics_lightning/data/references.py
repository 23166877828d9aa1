"""The reference captions of a data set."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, SupportsIndex

from capmetrics_lightning.data.event_clips import Segment, event_clips, locate_segments
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import (
    Loaded,
    Source,
    SplitChoice,
    is_source,
    naming_file,
    read_references,
)
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, check_caption_length, check_reference_count
from capmetrics_lightning.support.ids import by_clip_id, clip_id
from capmetrics_lightning.support.pickling import as_data, brief_in_yaml
from capmetrics_lightning.support.storage import PathLike


class ClipReferences(tuple[str, ...]):
    """The references of one clip. Its type tells it apart from the tuples that default collation makes."""

    @cached_property
    def digest(self) -> int:
        """A signed 64-bit number that depends on the texts and their order, the same in every process."""
        text = f"{list(map(len, self))}{''.join(self)}"
        digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("ClipReferences", tuple(map(str, self)))


def fingerprint(digests: Iterable[int]) -> str:
    """Return what a signature shows for the clips with these digests, in whatever order."""
    content = b"".join(digest.to_bytes(8, "little", signed=True) for digest in sorted(digests))
    return hashlib.blake2b(content, digest_size=8).hexdigest()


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
    check_reference_count(value, owner)
    for position, reference in enumerate(value):
        if not isinstance(reference, str):
            raise TypeError(
                f"Reference {position} of {owner} must be a string, not {reference!r:.80}. Pass the caption's text."
            )
        if len(reference) > MAX_CAPTION_CHARACTERS:
            check_caption_length(reference, f"Reference {position} of {owner}")
    return value if isinstance(value, ClipReferences) else ClipReferences(value)


@brief_in_yaml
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
            raise TypeError(
                f"References takes a mapping from clip id to captions, not {type(captions).__name__}. "
                "Read a file, a DataFrame or a Dataset with References.load."
            )
        self._clips = {
            name: clip_references(value, f"clip {name!r}") for name, value in by_clip_id(captions, "references").items()
        }
        self._segments: dict[str, Segment] = captions._segments if isinstance(captions, References) else {}

    @classmethod
    def load(
        cls,
        path: Source,
        split: SplitChoice = None,
        *,
        id_field: str | None = None,
        caption_field: str | None = None,
        encoding: str | None = None,
    ) -> "References":
        """Read a data set's annotation file, JSON, JSON Lines, CSV, TSV, a spreadsheet or Parquet, told by content.

        A file of timed events gives one clip for each, with the ids ``VIDEO_0``, ``VIDEO_1`` and so on in the file's
        order.

        Args:
            path: The file, which may be zipped or gzipped; or a DataFrame, a ``Dataset`` or a list of dicts.
            split: The name of a split, a list of them, or ``"all"``. A file with several splits needs it.
            id_field: The key or column of the ids, where its name is not a usual one.
            caption_field: Likewise for the captions; ``"chCap"`` gives VATEX in Chinese.
            encoding: That of a text file that is not UTF-8, such as ``"cp949"``.
        """
        return references_of(
            [read_references(path, Wanted("references", id_field, caption_field, encoding), split)], cls
        )

    @property
    def segments(self) -> Mapping[str, Segment]:
        """The ``(video, start, end)`` of each clip that was read from a file of timed events."""
        return MappingProxyType(self._segments)

    def locate_videos(self, videos: Any) -> Any:
        """Return the ``videos=`` for a metric, given the folder or mapping of the whole videos that the clips lie in.

        ``evaluate`` and ``CaptionEvaluator`` call it themselves. Without timed events, it returns its argument.
        """
        return locate_segments(self._segments, videos) if self._segments else videos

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

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        captions = {str(name): tuple(map(str, clip)) for name, clip in self._clips.items()}
        return (
            as_data("References", captions, self._segments)
            if type(self) is References
            else super().__reduce_ex__(protocol)
        )

    def __repr__(self) -> str:
        return f"References({len(self)} clips, {sum(map(len, self._clips.values()))} captions)"


def references_of(files: Sequence[Loaded], kind: type[References] = References) -> References:
    """Return the clips of one file, or of several that have a row for each clip."""
    if len(files) > 1 and not all(file.is_by_row for file in files):
        raise ValueError(
            f"There are {len(files)} files of references, which only the metrics for timed events take, unless each "
            "has one caption a line. The other metrics need all references in one file."
        )
    captions, segments = event_clips([entry for file in files for entry in file.entries])
    with naming_file(files[0].name):
        references = kind(captions)
    references._segments = segments
    return references


def references_with_segments(captions: Mapping[str, Sequence[str]], segments: dict[str, Segment]) -> References:
    references = References(captions)
    references._segments = segments
    return references


def as_references(captions: Mapping[Any, Sequence[str]] | PathLike) -> References:
    """Return a mapping, a file or a table as a ``References``, without copying one."""
    if is_source(captions):
        return References.load(captions)
    return captions if isinstance(captions, References) else References(captions)  # type: ignore[arg-type]
