"""What a benchmark gives for each clip beside its references: events, key points or questions."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.json_text import parse_documents
from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.judge.cache import request_key
from capmetrics_lightning.support.id_spellings import match_spellings, stem
from capmetrics_lightning.support.ids import clip_id, sample_name, some

AnnotationsChoice = Mapping[Any, Sequence[Any]] | str | Path | None
Entry = TypeVar("Entry")

_ID_FIELDS = ("id", "idx", "index", "video_id", "vid", "video")
# WorldSense has a key for each question.
_NUMBERED = re.compile(r"task\d+")
# The benchmarks' names for what the option holds.
_FIELDS = {"points": ("points", "key_points", "keypoints", "events"), "questions": ("questions", "QA_pairs")}


class Annotations(Generic[Entry]):
    """A list of entries for each clip.

    Args:
        option: The metric's option, which is also the field that holds a clip's entries in a record.
        given: A mapping by id, or a JSON or JSON Lines file of such mappings or of records.
        check: Returns an entry in the metric's form, or raises a ``ValueError`` that says what it must be.
    """

    def __init__(
        self, option: str, given: AnnotationsChoice, check: Callable[[Any], Entry], encoding: str | None
    ) -> None:
        self._option = option
        self._clips: dict[str, tuple[Entry, ...]] = {}
        self._spellings: dict[str, str] = {}
        if isinstance(given, str | os.PathLike):
            with naming_file(given):
                self._add(_in_file(read_text(given, encoding), option), check)
        elif isinstance(given, Mapping):
            self._add(((name, entries, "") for name, entries in given.items()), check)
        else:
            raise TypeError(f"{option} must be a file, or map each clip's id to a list, not {given!r:.80}.")
        self.signature = request_key(self._clips)[:16]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Annotations[Entry]":
        return self

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entries in self._clips.values() for entry in entries)

    def of(self, ids: Sequence[str] | None) -> list[tuple[Entry, ...]]:
        """Return the entries of each sample."""
        if ids is None:
            raise ValueError(f"The {self._option} are looked up by id, but sample 0 has none. Pass ids=.")
        names = [name if name in self._clips else self._spelled_otherwise(name) for name in ids]
        if missing := [position for position, name in enumerate(names) if name not in self._clips]:
            raise ValueError(
                f"There are no {self._option} for {sample_name(missing[0], ids)}; {len(missing)} of {len(ids)} samples "
                f"lack them. The {self._option} have ids such as {some(list(self._clips), 3)}."
            )
        return [self._clips[name] for name in names]

    def _spelled_otherwise(self, name: str) -> str:
        """Predictions may name a video's file, where the benchmark has its id, or the reverse."""
        # Daily-Omni's files have this ending.
        bare = stem(name).removesuffix("_video")
        if name not in self._spellings:
            self._spellings[name] = (
                bare if bare in self._clips else match_spellings([name], self._clips).get(name, name)
            )
        return self._spellings[name]

    def _add(self, clips: Iterator[tuple[Any, Any, str]], check: Callable[[Any], Entry]) -> None:
        for given, entries, place in clips:
            try:
                if isinstance(entries, Mapping):
                    entries = _listed_in(entries, self._option) or entries
                if not isinstance(entries, list | tuple):
                    raise ValueError(f"They must be a list, not {entries!r:.80}.")
                checked = tuple(map(check, entries))
                if self._clips.setdefault(clip_id(given), checked) != checked:
                    raise ValueError("The clip has come before, with others.")
            except (TypeError, ValueError) as error:
                raise ValueError(f"The {self._option} of {given!r:.80}{place} cannot be used. {error}") from None
        if not any(self._clips.values()):
            raise ValueError(f"The {self._option} are empty.")


def _listed_in(record: Mapping[str, Any], option: str) -> Any:
    numbered = [value for key, value in record.items() if _NUMBERED.fullmatch(str(key))]
    return next((record[field] for field in _FIELDS.get(option, [option]) if field in record), numbered or None)


def _in_file(text: str, field: str) -> Iterator[tuple[Any, Any, str]]:
    for line, document in parse_documents(text):
        for record in document if isinstance(document, list) else [document]:
            if not isinstance(record, dict):
                raise ValueError(f"Line {line} must map ids to lists of {field}, not hold {record!r:.80}.")
            place = f" (from line {line})"
            # DREAM-1K's predictions keep the events one level down.
            holder = extra if isinstance(extra := record.get("extra_info"), dict) else record
            names = [record[key] for key in _ID_FIELDS if key in record]
            if names:
                yield names[0], _listed_in(holder, field), place
            else:
                yield from ((name, entries, place) for name, entries in getattr(record, "pairs", record.items()))
