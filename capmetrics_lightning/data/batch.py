"""The inputs of a metric, checked and in one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from capmetrics_lightning.data.events import EventReferences, is_event
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, check_caption_length
from capmetrics_lightning.data.references import ClipReferences, References, clip_references
from capmetrics_lightning.support.ids import check_length, clip_id, look_up, sample_name, some

Target = Sequence[Sequence[str]] | Mapping[Any, Sequence[str]]

TRANSPOSED_REMEDY = (
    "PyTorch's default collation groups references by position instead of by sample. Look them up by id in a "
    "References, or give the DataLoader collate_fn=collate_captions."
)
_FEWEST_LETTERS = 5
_EVENT_METRICS_REMEDY = "The metrics for events are dense, soda_c and paragraph."


@dataclass(frozen=True)
class Batch:
    """Samples in input order.

    Attributes:
        captions: One candidate a sample.
        ids: None where the caller gave none.
        references: Empty unless the metric needs references.
        videos: As the caller gave them, for ``check_videos``; None unless the metric needs videos.
        marks: For the library's own counts, what was done to each sample and what language it is in.
    """

    captions: list[str]
    ids: list[str] | None
    references: list[ClipReferences]
    videos: Any = None
    marks: Sequence[int] = ()


def check_batch(preds: Any, target: Any, ids: Any, *, metric: str, needs_references: bool) -> Batch:
    """Return the batch, or raise an error that names the first bad sample. What is not needed is not looked at."""
    captions = as_list(preds, "preds", "caption")
    names = None if ids is None else check_ids(ids)
    if names is not None:
        check_length(len(names), "ids", captions, None)
    for position, caption in enumerate(captions):
        if not isinstance(caption, str):
            if is_event(caption) or (isinstance(caption, list | tuple) and any(map(is_event, caption))):
                raise TypeError(
                    f"{metric} takes one caption a sample, but {sample_name(position, names)} holds timed events. "
                    f"{_EVENT_METRICS_REMEDY}"
                )
            raise TypeError(
                f"The caption of {sample_name(position, names)} must be one string, not {caption!r:.80}. "
                "Decode token ids to text first, and pass one caption a sample."
            )
        if len(caption) > MAX_CAPTION_CHARACTERS:
            check_caption_length(caption, f"The caption of {sample_name(position, names)}")
    if not needs_references:
        return Batch(captions, names, [])
    if target is None:
        first = f"; {sample_name(0, names)} has none" if captions else ""
        raise ValueError(f"{metric} needs references{first}. Pass a list of references a sample, or a References.")
    if isinstance(target, EventReferences):
        raise TypeError(
            f"{metric} takes captions as references, not the timed events of an EventReferences. "
            f"{_EVENT_METRICS_REMEDY} References.load makes a clip of each event."
        )
    references = _looked_up(target, names) if isinstance(target, Mapping) else _listed(target, captions, names)
    _refuse_letters(references, names)
    return Batch(captions, names, references)


def _refuse_letters(references: Sequence[ClipReferences], ids: Sequence[str] | None) -> None:
    for position, clip in enumerate(references):
        if len(clip) >= _FEWEST_LETTERS and len(clip[0]) == 1 and set(map(len, clip)) == {1} and len(set(clip)) > 1:
            raise ValueError(
                f"Each reference of {sample_name(position, ids)} is a single character: {some(clip)}. A caption was "
                "probably taken apart, as by list(caption). Give each clip a list of whole captions."
            )


def check_ids(ids: Any) -> list[str]:
    """Return a batch's ids as strings."""
    names = as_list(ids, "ids", "id")
    if set(map(type, names)) == {str}:
        return names
    for position, value in enumerate(names):
        try:
            names[position] = clip_id(value)
        except TypeError as error:
            raise TypeError(f"Bad id for sample {position}. {error}") from None
    return names


def as_list(values: Any, argument: str, item: str) -> list[Any]:
    """Return a list of the items of a sequence, array or tensor."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str | bytes):
        raise TypeError(
            f"{argument} is the bare string {values!r:.80}, but must be a list with one {item} a sample. "
            "For a single sample, wrap it in a list."
        )
    if not isinstance(values, Sequence):
        raise TypeError(f"{argument} must be a list with one {item} a sample, not {type(values).__name__}.")
    return list(values)


def find_references(target: Mapping[Any, Any], ids: list[str] | None) -> list[Any]:
    """Return what ``target`` has for each id, unchecked. An id that it lacks is an error."""
    if ids is None:
        raise ValueError("References given as a mapping are looked up by id, but sample 0 has none. Pass ids=.")
    found: list[Any] = target.find(ids) if isinstance(target, References) else [look_up(target, name) for name in ids]
    missing = [position for position, clip in enumerate(found) if clip is None]
    if missing:
        segments = target.segments.values() if isinstance(target, References) else ()
        if any(segment.video == ids[missing[0]] for segment in segments):
            raise ValueError(
                f"{ids[missing[0]]!r} is a whole video, and the references were read as one clip for each event. To "
                "score a video's events or timed text, name metrics=['dense', 'soda_c'], or pass an EventReferences."
            )
        raise ValueError(
            f"There are no references for {sample_name(missing[0], ids)}; {len(missing)} of {len(ids)} samples lack "
            f"them. The references have {len(target)} ids, such as {some(list(target), 3)}. Check that the ids are "
            "spelled alike and belong to the same split."
        )
    return found


def _looked_up(target: Mapping[Any, Any], ids: list[str] | None) -> list[ClipReferences]:
    found = find_references(target, ids)
    if isinstance(target, References):
        return found
    return [clip_references(clip, sample_name(position, ids)) for position, clip in enumerate(found)]


def _listed(target: Any, captions: list[str], ids: list[str] | None) -> list[ClipReferences]:
    rows = as_list(target, "target", "list of references")
    could_be_transposed = len(captions) > 0 and all(
        isinstance(row, list | tuple) and not isinstance(row, ClipReferences) and len(row) == len(captions)
        for row in rows
    )
    hint = f"The references look transposed. {TRANSPOSED_REMEDY}" if rows and could_be_transposed else ""
    check_length(len(rows), "target", captions, ids, hint)
    # A square batch has the right lengths either way, and only the tuples give default collation away.
    if could_be_transposed and len(rows) > 1 and all(isinstance(row, tuple) for row in rows):
        raise ValueError(
            f"The references look transposed: those of {sample_name(0, ids)} would be {rows[0]!r:.160}. "
            f"{TRANSPOSED_REMEDY} If they are right, pass lists instead of tuples."
        )
    return [clip_references(row, sample_name(position, ids)) for position, row in enumerate(rows)]
