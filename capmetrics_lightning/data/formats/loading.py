"""From a file to its references, predictions or labels."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted, split_name
from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.json_layouts import json_entries
from capmetrics_lightning.data.formats.records import Entry
from capmetrics_lightning.data.formats.tables import table_entries
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, check_caption_length
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.ids import some

SplitChoice = str | Sequence[str] | None
ALL_SPLITS = "all"
_NO_SPLIT = "none"


@contextmanager
def naming_file(path: PathLike) -> Iterator[None]:
    """Put the file's name before every complaint about its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_entries(path: PathLike, wanted: Wanted, split: SplitChoice) -> list[Entry]:
    """Return the entries of the chosen splits. Either all captions have times or none has."""
    with naming_file(path):
        text = read_text(path)
        if not text.strip():
            raise ValueError("The file is empty.")
        read = json_entries if text.lstrip()[0] in "[{" else table_entries
        entries = _in_one_language(_in_splits(list(read(text, wanted, str(path))), split), path)
        captioned = [entry for entry in entries if entry.caption is not None]
        if not captioned:
            raise ValueError(f"The file holds no {wanted.role}.")
        for entry in captioned:
            if len(entry.caption or "") > MAX_CAPTION_CHARACTERS:
                check_caption_length(entry.caption or "", f"In {entry.place}, a caption")
            if (entry.span is None) != (captioned[0].span is None):
                raise ValueError(f"Of {captioned[0].place} and {entry.place}, only one has times. Give them to all.")
    backwards = [entry.place for entry in captioned if entry.span and entry.span[0] > entry.span[1]]
    _warn(path, backwards, "events end before they start")
    return entries


def read_references(path: PathLike, split: SplitChoice, id_field: str | None, caption_field: str | None) -> list[Entry]:
    """Return the entries, and warn of those that are unlikely to be meant."""
    entries = read_entries(path, Wanted("references", id_field, caption_field), split)
    _warn(path, [entry.place for entry in entries if entry.caption is None], "entries have no caption and are left out")
    blank = [entry.place for entry in entries if entry.caption is not None and not entry.caption.strip()]
    _warn(path, blank, "references are blank and count like any other, which lowers the scores")
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(entry.clip for entry in entries):
        spellings.setdefault(unicodedata.normalize("NFKC", name).strip().casefold(), []).append(name)
    alike = [f"({some(names)})" for names in spellings.values() if len(names) > 1]
    _warn(path, alike, "groups of ids differ only in letter case, blanks or encoding, and count as separate clips")
    return entries


def read_labels(path: PathLike, field: str | None = None) -> dict[str, str]:
    """Return the one label, such as a category, that a file gives each id."""
    labels: dict[str, str] = {}
    for entry in read_entries(path, Wanted("labels", None, field), ALL_SPLITS):
        if entry.caption is not None and labels.setdefault(entry.clip, entry.caption) != entry.caption:
            raise ValueError(f"{path}: In {entry.place}, the id {entry.clip!r} gets a second label. Give each one.")
    return labels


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
    _warn(path, foreign, "captions are marked as not English and are left out")
    return [entry for entry, kept in zip(entries, is_kept, strict=True) if kept]


def _warn(path: PathLike, places: list[str], problem: str) -> None:
    if places:
        shown = ", ".join(places[:3]) + (", ..." if len(places) > 3 else "")
        warnings.warn(f"{path}: {len(places)} {problem}: {shown}.", stacklevel=2)
