"""From a file to its references, predictions or labels."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from statistics import median
from typing import Any, NamedTuple

from capmetrics_lightning.data.formats.fields import Wanted, split_name
from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.folders import folder_entries
from capmetrics_lightning.data.formats.joined import split_joined, warn_if_joined
from capmetrics_lightning.data.formats.json_layouts import json_entries
from capmetrics_lightning.data.formats.records import Entry, is_row_id, value_entries
from capmetrics_lightning.data.formats.reference_checks import check_references
from capmetrics_lightning.data.formats.serialised import looks_serialised, unpacked
from capmetrics_lightning.data.formats.subtitles import SUBTITLES_START, subtitle_entries
from capmetrics_lightning.data.formats.tables import table_entries
from capmetrics_lightning.data.formats.typed_tables import is_table, table_text
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, check_caption_length
from capmetrics_lightning.data.timed_text.finding import find_events
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike, is_folder
from capmetrics_lightning.support.warning_types import CaptionWarning, CoverageWarning, InputWarning, warn

# A path, or a table in memory, whose library need not be installed.
Source = PathLike | Any
SplitChoice = str | Sequence[str] | None
ALL_SPLITS = "all"
_NO_SPLIT = "none"
# A line may also start with a token such as [CLS].
_JSON_START = re.compile(r"\s*(\{|\[(?![A-Z]+\]))")
_TOTALS = re.compile(r"(?:grand )?(?:totals?|sum|average|mean):?", re.IGNORECASE)
LONGEST_USUAL_EVENT_SECONDS = 3600


class Loaded(NamedTuple):
    """The entries of one file or table, and its name for messages."""

    source: Source
    name: str
    entries: list[Entry]

    @property
    def is_by_row(self) -> bool:
        return all(is_row_id(entry.clip) for entry in self.entries)

    @property
    def is_for_dense_captioning(self) -> bool:
        """Only the evaluators of dense captioning list a video's times as ``segments``."""
        return bool(self.entries[0].span) and "segments" in (self.entries[0].record or {})

    @property
    def usual_event_seconds(self) -> float:
        """The median length of the events, or 0 if there are none."""
        return median([entry.span[1] - entry.span[0] for entry in self.entries if entry.span] or [0])


def is_source(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or is_table(value)


@contextmanager
def naming_file(path: PathLike) -> Iterator[None]:
    """Put the file's name before every complaint about its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_entries(source: Source, wanted: Wanted, split: SplitChoice) -> Loaded:
    """Return the entries of the chosen splits. Either all captions have times or none has."""
    is_file = isinstance(source, str | os.PathLike)
    path = str(source) if is_file else f"The {type(source).__name__} of {wanted.role}"
    with naming_file(path):
        if is_file and is_folder(source):
            entries = _with_cells_unpacked(list(folder_entries(source, wanted)), wanted, path)
        else:
            entries = _text_entries(read_text(source, wanted.encoding) if is_file else table_text(source), wanted, path)
        entries = _one_caption_each(_in_one_language(_in_splits(entries, split), path), wanted, path)
        captioned = [entry for entry in entries if entry.caption is not None]
        has_no_events = wanted.role == "predictions" and entries and all(entry.is_empty_list for entry in entries)
        if not (captioned or has_no_events):
            raise ValueError(f"The file holds no {wanted.role}.")
        for entry in captioned:
            if len(entry.caption or "") > MAX_CAPTION_CHARACTERS:
                check_caption_length(entry.caption or "", f"In {entry.place}, a caption")
            if (entry.span is None) != (captioned[0].span is None):
                raise ValueError(f"Of {captioned[0].place} and {entry.place}, only one has times. Give them to all.")
    file = Loaded(source, path, entries)
    if file.usual_event_seconds > LONGEST_USUAL_EVENT_SECONDS:
        warn(InputWarning, f"{path}: Most events last for hours. Times are read as seconds; convert any other unit.")
    return file


def read_references(source: Source, wanted: Wanted, split: SplitChoice) -> Loaded:
    return checked_references(read_entries(source, wanted, split))


def checked_references(file: Loaded) -> Loaded:
    """Refuse entries that cannot be meant as references, and warn of those that may not be."""
    _, path, entries = file
    with naming_file(path):
        check_references(entries, path)
    _warn(path, [entry.place for entry in entries if entry.caption is None], "entries have no caption and are left out")
    backwards = [entry.place for entry in entries if entry.span and entry.span[0] > entry.span[1]]
    _warn(path, backwards, "events end before they start")
    return file


def read_labels(path: PathLike, field: str | None = None, encoding: str | None = None) -> dict[str, str]:
    """Return the one label, such as a category, that a file gives each id."""
    labels: dict[str, str] = {}
    for entry in read_entries(path, Wanted("labels", None, field, encoding), ALL_SPLITS).entries:
        if entry.caption is not None and labels.setdefault(entry.clip, entry.caption) != entry.caption:
            raise ValueError(f"{path}: In {entry.place}, the id {entry.clip!r} gets a second label. Give each one.")
    return labels


def _text_entries(text: str, wanted: Wanted, path: str) -> list[Entry]:
    if not text or text.isspace():
        raise ValueError("The file is empty.")
    if SUBTITLES_START.match(text):
        return list(subtitle_entries(text))
    read = json_entries if _JSON_START.match(text) else table_entries
    entries = _with_cells_unpacked(list(read(text, wanted, path)), wanted, path)
    if read is json_entries:
        return entries
    _refuse_minutes_as_hours(entries)
    return _without_totals(entries, path)


def _refuse_minutes_as_hours(entries: list[Entry]) -> None:
    """A spreadsheet takes 01:05 for an hour and five minutes, and saves 01:05:00."""
    times = {time for entry in entries for time in entry.span or ()}
    if len(times) > 2 and not any(time % 60 for time in times):
        for value in (entries[0].record or {}).values():
            if isinstance(value, str) and re.fullmatch(r"\d+:\d\d:00", value):
                raise ValueError(
                    f"As in {entries[0].place}, all times are whole minutes, such as {value}. A spreadsheet may have "
                    "taken minutes and seconds for hours and minutes. Write them as numbers of seconds."
                )


def _with_cells_unpacked(entries: list[Entry], wanted: Wanted, path: str) -> list[Entry]:
    """Read the captions that are lists or objects written into a string."""
    count = sum(looks_serialised(entry.caption) for entry in entries)
    # A model may write a list now and then. If most predictions are such, a program has written them.
    if not count or (wanted.role == "predictions" and count <= sum(bool(entry.caption) for entry in entries) / 2):
        return entries
    # The metrics read a model's events, in the unit that they are told, and whether or not it finished its list.
    if wanted.role == "predictions" and any(
        find_events(entry.caption or "").stretches for entry in entries if looks_serialised(entry.caption)
    ):
        return entries
    found, unread, lists = [], [], 0
    for entry in entries:
        value = unpacked(entry.caption)
        try:
            found += list(value_entries(value, Wanted(wanted.role), entry._replace(caption=None)))
        except (ValueError, TypeError):
            value = entry.caption
            found.append(entry)
        if looks_serialised(value) and re.match(r"""[\s\[]*(\{|\[\s*['"])""", value):
            unread.append(entry.place)
        lists += isinstance(value, list | dict)
    # Among plain captions, one may start with a bracket and a quote mark.
    if unread and wanted.role == "references" and lists + len(unread) > len(entries) / 2:
        raise ValueError(
            f"In {unread[0]}, the references are a list or an object that is cut short or has no usual caption field. "
            "Write it whole, or name the field within it with caption_field=, as in 'doc.answer'."
        )
    _warn(
        path,
        unread,
        "captions look like lists or objects, but are cut short or have no usual caption field, and are read as text",
    )
    return found


def _one_caption_each(entries: list[Entry], wanted: Wanted, path: str) -> list[Entry]:
    """Split the references that were joined into one text."""
    if wanted.role == "labels":
        return entries
    may_split = [bool(entry.caption) and wanted.role == "references" and not entry.is_listed for entry in entries]
    # The lines of a timed text are its events.
    may_split = [
        may and not find_events(one.caption or "").stretches for one, may in zip(entries, may_split, strict=True)
    ]
    whole = [entry.caption for entry, may in zip(entries, may_split, strict=True) if entry.caption and not may]
    warn_if_joined(whole, path)
    texts = [entry.caption or "" for entry in compress(entries, may_split)]
    field = next(compress(entries, may_split)).fields[:1] if texts else ()
    if not (parts := split_joined(texts, "".join(field), path)):
        return entries
    remaining = iter(parts)
    return [
        entry._replace(caption=text)
        for entry, may in zip(entries, may_split, strict=True)
        for text in (next(remaining) if may else [entry.caption])
    ]


def _without_totals(entries: list[Entry], path: str) -> list[Entry]:
    """A spreadsheet may end in rows such as ``Total, 2990``. A clip of that name would have words."""
    stop = len(entries)
    while (
        stop
        and _TOTALS.fullmatch(entries[stop - 1].clip)
        and not any(map(str.isalpha, entries[stop - 1].caption or ""))
    ):
        stop -= 1
    _warn(path, [entry.place for entry in entries[stop:]], "rows hold totals and are left out")
    return entries[:stop]


def _in_splits(entries: list[Entry], choice: SplitChoice) -> list[Entry]:
    names = {split: split_name(split or _NO_SPLIT) for split in {entry.split for entry in entries}}
    if choice is None and len(set(names.values())) <= 1:
        return entries
    sizes = Counter(split for split, _ in dict.fromkeys((names[entry.split], entry.clip) for entry in entries))
    held = ", ".join(f"{split!r:.40} ({size} ids)" for split, size in sizes.most_common(10))
    if choice is None:
        raise ValueError(
            f"The file has several splits: {held}. Choose with split=, which also takes {ALL_SPLITS!r} "
            "(in Python, References.load(path, split=...))."
        )
    asked: list[Any] = list(choice) if isinstance(choice, list | tuple) else [choice]
    chosen = set(sizes) if asked == [ALL_SPLITS] else {split_name(str(name)) for name in asked}
    if not chosen <= set(sizes):
        if set(names) <= {None}:
            raise ValueError(f"The file has no splits, so {some(asked)} cannot be chosen. Leave out split=.")
        raise ValueError(f"The file has no split {some(sorted(chosen - set(sizes)))}. It has {held}.")
    entries = [entry for entry in entries if names[entry.split] in chosen]
    homes: dict[str, str] = {}
    for entry in entries:
        if homes.setdefault(entry.clip, names[entry.split]) != names[entry.split]:
            raise ValueError(
                f"The id {entry.clip!r} is in the splits {homes[entry.clip]!r} and {names[entry.split]!r} "
                f"({entry.place}), and may stand for two clips. Use one split at a time."
            )
    return entries


def _in_one_language(entries: list[Entry], path: PathLike) -> list[Entry]:
    """The MSVD corpus mixes dozens of languages, of which papers use English."""
    languages = {(entry.language or "").casefold() for entry in entries} - {""}
    if len(languages) <= 1:
        return entries
    if not languages & {"english", "en"}:
        raise ValueError(f"The file mixes the languages {some(sorted(languages))}. Keep the rows of one.")
    is_kept = [(entry.language or "en").casefold() in ("english", "en") for entry in entries]
    foreign = [entry.place for entry, kept in zip(entries, is_kept, strict=True) if not kept]
    _warn(path, foreign, "captions are marked as not English and are left out", CoverageWarning)
    return [entry for entry, kept in zip(entries, is_kept, strict=True) if kept]


def _warn(path: PathLike, places: list[str], problem: str, kind: type[CaptionWarning] = InputWarning) -> None:
    if places:
        shown = ", ".join(places[:3]) + (", ..." if len(places) > 3 else "")
        warn(kind, f"{path}: {len(places)} {problem}: {shown}.")
