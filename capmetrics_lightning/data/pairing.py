"""Predictions and references together: one file that holds both, rows that pair up, and ids that are spelled apart."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capmetrics_lightning.data.events.matching import has_events
from capmetrics_lightning.data.formats.fields import Wanted, reference_keys
from capmetrics_lightning.data.formats.loading import (
    LONGEST_USUAL_EVENT_SECONDS,
    Loaded,
    Source,
    SplitChoice,
    checked_references,
    read_entries,
    read_references,
)
from capmetrics_lightning.data.formats.records import is_row_id, row_id
from capmetrics_lightning.data.references import References, references_of
from capmetrics_lightning.support.id_spellings import match_spellings
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn

_LEAST_RATIO_OF_UNITS = 100


def references_within(
    predicted: Loaded, wanted: Wanted, split: SplitChoice, id_field: str | None = None
) -> list[Loaded]:
    """Return the references in the predictions' own file, if it has any. ``id_field`` is that of the predictions."""
    source = predicted.source
    is_asked_for = split or wanted.id_field or wanted.caption_field
    wanted = replace(wanted, id_field=wanted.id_field or id_field)
    if is_asked_for:
        return [read_references(source, wanted, split)]
    # A pipe can be read only once.
    if isinstance(source, str | os.PathLike) and Path(source).is_fifo():
        return []
    try:
        references = read_entries(source, wanted, split)
    except ValueError:
        # Where a field has a name for references, the user needs to hear what is wrong with it.
        if reference_keys(predicted.entries[0].record or (), predicted.entries[0].fields):
            raise
        return []
    return [] if _is_its_own_reference(predicted, references) else [checked_references(references)]


def the_same_references(files: Sequence[Loaded]) -> list[Loaded]:
    """Return the first of the references that several runs bring along, if the others agree with it."""
    loaded = [references_of([file]) for file in files] if len(files) > 1 else []
    for file, own in zip(files[1:], loaded[1:], strict=True):
        if differing := [name for name in own if sorted(own[name]) != sorted(loaded[0].get(name, own[name]))]:
            raise ValueError(
                f"{files[0].name} and {file.name} hold different references for {some(differing)}. If their rows are "
                "in another order, add ids. Otherwise give one file of references for all runs."
            )
    return list(files[:1])


def checked_against(predicted: Loaded, references: Sequence[Loaded]) -> Loaded:
    """Refuse files that do not belong together. Return the predictions, less blank lines beyond the last reference."""
    for file in references:
        if _are_one(predicted.source, file.source) and _is_its_own_reference(predicted, file):
            first = predicted.entries[0]
            if first.fields and not any(entry.span for entry in file.entries):
                raise ValueError(
                    f"{file.name}: The predictions and the references are both read from {some(first.fields)}, which "
                    "would be scored against itself. Name the two fields with --prediction-field and --reference-field "
                    "(in Python, read each side with its caption_field), or give two files."
                )
            raise ValueError(f"{file.name} would be scored against itself. Give the predictions and the references.")
        refuse_other_unit(predicted.name, predicted.usual_event_seconds, file.usual_event_seconds)
        refuse_other_unit(file.name, file.usual_event_seconds, predicted.usual_event_seconds)
    files = [predicted, *(file for file in references if not _are_one(predicted.source, file.source))]
    if len(files) == 1 or not all(file.is_by_row for file in files):
        return predicted
    needed = max(_rows(file, filled=True) for file in files)
    if any(_rows(file, filled=False) < needed for file in files):
        counts = ", ".join(f"{file.name} has {_rows(file, filled=False)}" for file in files)
        raise ValueError(
            f"The files have no ids, so their rows are paired in order, but their numbers differ: {counts}. Give each "
            "one row a clip, or an id field."
        )
    kept = set(map(row_id, range(1, needed + 1)))
    return predicted._replace(entries=[entry for entry in predicted.entries if entry.clip in kept])


def refuse_mixed_encodings(files: Sequence[Loaded], encoding: str | None) -> None:
    """A named encoding holds for all files. It would garble one in UTF-8, whose words would then not match."""
    if encoding is None:
        return
    texts = {
        file.name: "".join(entry.caption or "" for entry in file.entries)
        for file in files
        if isinstance(file.source, str | os.PathLike)
    }
    contents = {name: text.encode(encoding, "replace") for name, text in texts.items() if not text.isascii()}
    in_utf8 = [name for name, content in contents.items() if content.decode(errors="ignore").encode() == content]
    if 0 < len(in_utf8) < len(contents):
        raise ValueError(
            f"{in_utf8[0]} is UTF-8, and would be garbled as {encoding}. Save all files as UTF-8, and name no encoding."
        )


def refuse_other_unit(name: str, seconds: float, other_seconds: float) -> None:
    """Raise if one side's usual event lasts for hours and the other's does not, so that none could overlap enough."""
    if seconds > LONGEST_USUAL_EVENT_SECONDS and 0 < other_seconds < seconds / _LEAST_RATIO_OF_UNITS:
        raise ValueError(
            f"{name}: Most events last about {seconds:,.0f} s, and those that they are compared with "
            f"{other_seconds:,.1f} s. Convert all times to seconds."
        )


def with_ids_of(references: Mapping[str, Any], predictions: dict[str, Any]) -> dict[str, Any]:
    """Give the predictions the references' spelling of their ids, where only a folder, extension or padding differs."""
    if all(name in references for name in predictions):
        return predictions
    known = {name: name for name in references}
    if isinstance(references, References) and references.segments:
        videos = {segment.video: name for name, segment in references.segments.items()}
        if has_events(predictions):
            known = {video: video for video in videos}
        elif len(videos) == len(references) and not known.keys() & predictions.keys():
            # Each video is one clip, so its id names that clip.
            known = videos
    matches = {name: name for name in predictions if name in known} | match_spellings(predictions, known)
    renamed = {name: known[match] for name, match in matches.items() if known[match] != name}
    # Some ids that fit by chance must not turn an error into a score of the wrong clips.
    is_complete = len(matches) == len(predictions) or (len(matches) == len(known) and not counts_rows(predictions))
    if not renamed or not (is_complete or (len(renamed) == len(matches) and not counts_rows(predictions))):
        return predictions
    example = next(iter(renamed))
    warn(
        InputWarning,
        f"{len(renamed)} ids are spelled differently in the predictions and the references, and were matched one to "
        f"one, such as {example!r} with {renamed[example]!r}.",
    )
    return {renamed.get(name, name): value for name, value in predictions.items()}


def counts_rows(ids: Mapping[str, Any]) -> bool:
    """Tell whether ids just count up from 0 or 1, and so may number rows and not name clips."""
    return len(ids) > 2 and any(all(str(start + step) in ids for step in range(len(ids))) for start in (0, 1))


def are_rows(ids: Mapping[str, Any]) -> bool:
    return bool(ids) and all(map(is_row_id, ids))


def _are_one(source: Source, other: Source) -> bool:
    if isinstance(source, str | os.PathLike) and isinstance(other, str | os.PathLike):
        return os.path.realpath(source) == os.path.realpath(other)
    return source is other


def _is_its_own_reference(predicted: Loaded, references: Loaded) -> bool:
    """Perfect predictions in a field of their own are not."""
    own = {(entry.caption, field) for entry in references.entries for field in entry.fields or [None]}
    found = [
        any((one.caption, field) in own for field in one.fields or [None]) for one in predicted.entries if one.caption
    ]
    return sum(found) > len(found) / 2


def _rows(file: Loaded, *, filled: bool) -> int:
    """Count the rows, or those up to the last that has a caption."""
    names = [entry.clip for entry in file.entries if entry.caption or not filled]
    return int(names[-1].split()[-1]) if names else 0
