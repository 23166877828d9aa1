"""Reading predictions."""

import re
from typing import Any

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.formats.fields import Wanted, is_prediction_name, plain_name, reference_keys
from capmetrics_lightning.data.formats.loading import ALL_SPLITS, Loaded, Source, naming_file, read_entries
from capmetrics_lightning.data.formats.records import Entry
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn

# Fields that differ between the candidates for one clip.
_RANKING = re.compile(r"score|conf|prob|rank|beam|seed|loss|len|token|^$|^(answer|caption|sen|desc)id$")
_NUMBERING = ("id", "ids", "key", "index", "idx", "sample", "sampleid")


def load_predictions(
    path: Source,
    *,
    id_field: str | None = None,
    caption_field: str | None = None,
    keep_first: bool = False,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Read predictions in any format and layout that ``References.load`` knows.

    Args:
        path: The file, which may be a saved ``Report``; or a DataFrame, a ``Dataset`` or a list of dicts.
        id_field: The key or column of the ids, where its name is not a usual one.
        caption_field: Likewise for the captions.
        keep_first: Take the first of several predictions for one id. Without it, they are an error unless all are
            the same.
        encoding: That of a text file that is not UTF-8, such as ``"cp949"``.

    Returns:
        A caption for each id; from a file of timed events, a list of ``Event`` for each video.
    """
    wanted = Wanted("predictions", id_field, caption_field, encoding)
    return predictions_of(read_entries(path, wanted, ALL_SPLITS), keep_first)


def predictions_of(file: Loaded, keep_first: bool) -> dict[str, Any]:
    """Return a caption for each id, or a list of events for each video."""
    entries = file.entries
    # An untrained model may find no event in any video.
    is_timed = any(entry.span for entry in entries) or all(entry.is_empty_list for entry in entries)
    for entry in entries:
        if entry.caption is None and (entry.span or not is_timed):
            raise ValueError(
                f'{file.name}: In {entry.place}, the id {entry.clip!r} has no prediction. Write "" to score it as an '
                "empty caption, or leave it out."
            )
    by_id: dict[str, list[Entry]] = {}
    for entry in entries:
        by_id.setdefault(entry.clip, []).append(entry)
    if is_timed:
        return {video: _events(listed) for video, listed in by_id.items()}
    if not keep_first:
        with naming_file(file.name):
            _refuse_several(by_id)
        if repeated := [name for name, listed in by_id.items() if len(listed) > 1 and not _reference_keys(listed[0])]:
            warn(
                InputWarning,
                f"{file.name}: {len(repeated)} ids are repeated with the same caption and count once: "
                f"{some(repeated)}.",
            )
    return {name: listed[0].caption or "" for name, listed in by_id.items()}


def _reference_keys(entry: Entry) -> tuple[str, ...]:
    """A file with references beside its predictions may repeat a prediction in a row for each of them."""
    return reference_keys(entry.record or (), entry.fields)


def _events(entries: list[Entry]) -> list[Event]:
    events = [Event(*entry.span, entry.caption or "") for entry in entries if entry.span]
    is_a_row_a_reference = entries[0].position is None and _reference_keys(entries[0])
    return list(dict.fromkeys(events)) if is_a_row_a_reference else events


def _refuse_several(by_id: dict[str, list[Entry]]) -> None:
    """Taking the first is advised only where nothing suggests that it would be the wrong caption."""
    conflicting = [name for name, listed in by_id.items() if len({entry.caption for entry in listed}) > 1]
    if not conflicting:
        return
    first, *others = by_id[conflicting[0]]
    true = _reference_keys(first)
    differing = [
        key
        for key, value in (first.record or {}).items()
        if key not in (*first.fields, *true) and not _RANKING.search(plain_name(key))
        if any(other.record and other.record.get(key) != value for other in others)
    ]
    keep = "keep_first=True to score the first of each (in Python, to load_predictions)."
    remedy = f"Are predictions and references swapped? If not, pass {keep}"
    if true and others[0].record is not first.record:
        remedy = f"If a caption was sampled anew for each row of references, generate one a clip, or pass {keep}"
    if len(first.fields) > 1 and not is_prediction_name(first.fields[0]):
        remedy = f"The fields {some(first.fields)} look like references. Name the predictions with caption_field=."
    elif differing:
        apart = (
            f"Their records differ in {some(differing)}. If they are different clips, name the field that tells them "
            "apart with id_field=, or several with commas between them."
        )
        is_numbering = all(plain_name(key) in _NUMBERING for key in differing)
        remedy = f"{apart} {remedy if is_numbering else 'If they are different runs, give each a file of its own.'}"
    raise ValueError(f"{len(conflicting)} of {len(by_id)} ids have several predictions: {some(conflicting)}. {remedy}")
