"""Reading a file of predictions."""

import warnings
from typing import Any

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import ALL_SPLITS, read_entries
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.ids import some


def load_predictions(
    path: PathLike, *, id_field: str | None = None, caption_field: str | None = None, keep_first: bool = False
) -> dict[str, Any]:
    """Read predictions from JSON, JSON Lines, CSV or TSV, in any layout that ``References.load`` knows.

    Args:
        path: The file, which may be zipped or gzipped, or a saved ``Report``.
        id_field: The key or column of the ids, where it cannot be guessed.
        caption_field: Likewise for the captions.
        keep_first: Take the first of several predictions for one id. Without it, they are an error unless all are
            the same.

    Returns:
        A caption for each id; from a file of timed events, a list of ``Event`` for each video.
    """
    entries = read_entries(path, Wanted("predictions", id_field, caption_field), ALL_SPLITS)
    is_timed = any(entry.span for entry in entries)
    for entry in entries:
        # A video may have no events.
        if entry.caption is None and (entry.span or not is_timed):
            raise ValueError(
                f'{path}: In {entry.place}, the id {entry.clip!r} has no prediction. Write "" to score it as an empty '
                "caption, or leave it out."
            )
    if is_timed:
        events: dict[str, list[Event]] = {entry.clip: [] for entry in entries}
        for entry in entries:
            if entry.span:
                events[entry.clip].append(Event(*entry.span, entry.caption or ""))
        return events
    captions: dict[str, list[str]] = {}
    for entry in entries:
        captions.setdefault(entry.clip, []).append(entry.caption or "")
    repeated = [name for name, texts in captions.items() if len(texts) > 1]
    conflicting = [name for name in repeated if len(set(captions[name])) > 1]
    if conflicting and not keep_first:
        raise ValueError(
            f"{path}: {len(conflicting)} of {len(captions)} ids have several predictions: {some(conflicting)}. Are "
            "predictions and references swapped? If not, pass keep_first=True to score the first of each."
        )
    if repeated and not keep_first:
        warnings.warn(
            f"{path}: {len(repeated)} ids are repeated with the same caption and count once: {some(repeated)}.",
            stacklevel=2,
        )
    return {name: texts[0] for name, texts in captions.items()}
