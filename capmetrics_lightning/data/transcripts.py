"""What is said in each clip, as the user has it: texts, timed lines, Whisper's output or subtitles."""

import hashlib
import html
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from capmetrics_lightning.data.events import Event, check_events
from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.json_text import RepeatedKeys, parse_documents
from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.support.ids import by_clip_id, some
from capmetrics_lightning.support.storage import PathLike

TranscriptChoice = PathLike | Mapping[Any, Any] | Callable[[Any], Any]

_FORMS = "a mapping by id, a JSON file of one, or a folder of .srt, .vtt, .txt or .json files that are named by id"
# Where a folder has several for a clip, as Whisper's own program writes them, the first counts.
_SUFFIXES = (".srt", ".vtt", ".json", ".txt")
_TIME = r"((?:\d+:)?\d+:\d+(?:[.,]\d+)?)"
_CUE = re.compile(rf"^[ \t]*{_TIME} *--> *{_TIME}.*\n?((?:(?!.*-->|\d+\n.*-->).+\n?)*)", re.MULTILINE)
# Subtitles, from which Whisper learnt too, put other sounds in brackets and songs between notes.
_NOT_SPOKEN = re.compile(
    r"\[[^\[\]]*\]|[(（【][^()（）】]*[)）】]|\*[^*\n]*\*|[♪♫]+[^♪♫\n]*[♪♫]*|<[^<>]*>|\{\\[^{}]*\}"
)


def spoken_part(text: str) -> str:
    """Return a line without its tags and its remarks on other sounds, or nothing if no word is left."""
    text = " ".join(_NOT_SPOKEN.sub(" ", text).split())
    return text if any(map(str.isalnum, text)) else ""


class Transcripts:
    """The lines of each clip, in order. Those without times have NaN for them. Files are read and checked at once."""

    def __init__(self, source: TranscriptChoice, encoding: str | None = None) -> None:
        self._source = source if callable(source) else _read_all(source, encoding)
        self.identity = hashlib.sha256(ascii(self._source).encode()).hexdigest()

    def of(self, name: str | None) -> list[Event]:
        if callable(self._source):
            return _lines(self._source(name), str(name))
        if name is None:
            raise ValueError("Transcripts are looked up by id, but sample 0 has none. Pass ids=.")
        if name not in self._source:
            raise ValueError(
                f"transcripts has no entry for {name!r}. Its ids are {some(list(self._source), 3) or 'none'}. For a "
                "clip without speech, give an empty text or file."
            )
        return self._source[name]


def _read_all(source: Any, encoding: str | None = None) -> dict[str, list[Event]]:
    if isinstance(source, Mapping):
        return {name: _lines(value, name) for name, value in by_clip_id(source, "transcripts").items()}
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"transcripts must be {_FORMS}, not {source!r:.80}.")
    path = Path(source).expanduser()
    if path.is_dir():
        files = {file.stem: file for suffix in _SUFFIXES[::-1] for file in path.glob(f"[!.]*{suffix}")}
        return {name: _read_file(file, encoding) for name, file in files.items()}
    with naming_file(path):
        if path.suffix in (".srt", ".vtt", ".txt") or not isinstance(whole := _json(read_text(path, encoding)), dict):
            raise ValueError(f"transcripts must be {_FORMS}.")
        return _read_all(whole)


def _json(text: str) -> Any:
    documents = [value for _, value in parse_documents(text)]
    if len(documents) != 1 or isinstance(documents[0], RepeatedKeys):
        raise ValueError("The file must hold one JSON value, in which no id comes twice.")
    return documents[0]


def _read_file(file: Path, encoding: str | None) -> list[Event]:
    with naming_file(file):
        text = read_text(file, encoding)
        if file.suffix in (".json", ".txt"):
            return _lines(_json(text) if file.suffix == ".json" else text, file.stem)
        cues = _CUE.findall(text)
        if len(cues) != text.count("-->") or not (cues or text.startswith("WEBVTT") or not text.strip()):
            raise ValueError("Each subtitle needs a line with its times, such as 00:00:01,000 --> 00:00:02,500.")
        lines: list[Event] = []
        shown: list[str] = []
        for start, end, said in cues:
            # In automatic subtitles a row stays on screen while the next one comes.
            before, shown = shown, [spoken_part(html.unescape(row)) for row in said.splitlines()]
            lines.append(Event(_seconds(start), _seconds(end), " ".join(row for row in shown if row not in before)))
        return _lines(lines, file.stem)


def _seconds(time: str) -> float:
    return sum(float(part) * 60.0**power for power, part in enumerate(time.replace(",", ".").split(":")[::-1]))


def _lines(value: Any, name: str) -> list[Event]:
    if isinstance(value, Mapping):
        value = next((value[key] for key in ("segments", "chunks", "text") if key in value), value)
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list | tuple) and all(isinstance(text, str) for text in value):
        lines = [Event(math.nan, math.nan, text) for text in value]
    else:
        try:
            listed = list(map(_timed, value)) if isinstance(value, list | tuple) else value
            lines = sorted(check_events(listed, f"the transcript of {name!r}"))
        except TypeError:
            raise ValueError(
                f"The transcript of {name!r} must be a text, a list of (start, end, text) in seconds, or Whisper's "
                f"output, not {value!r:.80}. For a clip without speech, give an empty text."
            ) from None
    return [line._replace(caption=text) for line in lines if (text := spoken_part(line.caption))]


def _timed(line: Any) -> Any:
    if not isinstance(line, Mapping):
        return line
    start, end = line.get("timestamp") or (line.get("start"), line.get("end"))
    # transformers leaves the end of a line open if the sound stops within it.
    return start, start if end is None else end, line.get("text")
