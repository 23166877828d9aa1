"""The files of word2vec (binary and text), GloVe and fastText (``.vec``), recognised by their content."""

import codecs
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.lexicon.word_vectors.table import Vector, VectorTable, build_index, stored_index

_UNREADABLE = {
    (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"BZh91AY"): "An archive cannot be memory-mapped. Unpack it first.",
    (b"\xba\x16\x4f\x2f",): "This is a fastText model with subwords. Use the .vec file that is published beside it.",
    (b"\x80",): "This is a pickle, which is never loaded. Export the vectors with gensim's save_word2vec_format().",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "The file is UTF-16 text. Save it as UTF-8.",
}
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,6})[ \t\r]*\n")
_FIRST_LINE = re.compile(rb"\s*([^\n]{0,1000000})")
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_NOT_IN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_BINARY_WORD = re.compile(rb"\n*([^ ]{0,10000}) ")
_CONTENT = re.compile(rb"\S")
_FLOAT = np.dtype("<f4")


def open_vector_file(path: Path) -> VectorTable:
    """Map a file into memory. The first call on a machine reads it through, to index its words."""
    with naming_file(path):
        file = _VectorFile(path)
        index = stored_index([path], lambda: build_index(file.entries(), [memoryview(file.content)]))
    if index["undecodable"][0]:
        warn(
            InputWarning, f"{path}: {index['undecodable'][0]} words are not UTF-8, and will match no word of a caption."
        )
    return VectorTable(index, file.read, f"{len(index['hashes'])}x{file.dimensions}")


class _VectorFile:
    def __init__(self, path: Path) -> None:
        if not path.stat().st_size:
            raise ValueError("The file is empty.")
        with path.open("rb") as opened:
            self.content = content = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        self._path = path
        for marks, problem in _UNREADABLE.items():
            if content[:8].startswith(marks):
                raise ValueError(problem)
        self._start = len(codecs.BOM_UTF8) if content[:3] == codecs.BOM_UTF8 else 0
        header = _HEADER.match(content, self._start)
        self._announced = int(header[1]) if header else None
        self._start = header.end() if header else self._start
        first = _FIRST_LINE.match(content, self._start)
        assert first is not None
        fields = first[1].split()
        self.dimensions = int(header[2]) if header else len(fields) - 1
        is_text = self.dimensions > 1 and len(fields) > self.dimensions and _are_numbers(fields[-self.dimensions :])
        self._is_binary = not is_text and bool(_NOT_IN_TEXT.search(content, self._start, self._start + 4096))
        if self.dimensions < 2 or not (header or is_text):
            raise ValueError(
                f"Line {self._line(first.start(1))} is {_shown(first[1])}, which is neither 'WORDS DIMENSIONS' nor a "
                "word and its numbers, with blanks between them and decimal points. Is it a file of word vectors?"
            )

    def entries(self) -> Iterator[tuple[bytes, int]]:
        """Yield each word with the place of its vector, and check the layout of the whole file."""
        count = 0
        for entry in self._binary_entries() if self._is_binary else self._text_entries():
            count += 1
            yield entry
        if self._announced not in (None, count):
            raise ValueError(
                f"Line 1 announces {self._announced} words, and there are {count}. Download the file again or, if it "
                "was shortened on purpose, correct that line."
            )

    def read(self, place: int) -> Vector:
        if self._is_binary:
            vector = np.frombuffer(self.content[place : place + _FLOAT.itemsize * self.dimensions], _FLOAT)
        else:
            fields = self._line_at(place).split()[-self.dimensions :]
            with np.errstate(over="ignore"):
                vector = np.array([float(field) if _NUMBER.fullmatch(field) else np.nan for field in fields], _FLOAT)
        if not np.isfinite(vector).all():
            where = f"at byte {place}" if self._is_binary else f"in line {self._line(place)}"
            raise ValueError(f"{self._path}: The vector {where} holds something other than finite numbers. Repair it.")
        return vector

    def _binary_entries(self) -> Iterator[tuple[bytes, int]]:
        place, count = self._start, 0
        while _CONTENT.search(self.content, place):
            word, count = _BINARY_WORD.match(self.content, place), count + 1
            place = word.end() + _FLOAT.itemsize * self.dimensions if word else place
            if word is None or place > len(self.content):
                raise ValueError(
                    f"Entry {count} of {self._announced} is not a word and {self.dimensions} float32 numbers. The file "
                    "is cut short or damaged: download it again."
                )
            yield word[1], word.end()

    def _text_entries(self) -> Iterator[tuple[bytes, int]]:
        place = self._start
        while place < len(self.content):
            line = self._line_at(place)
            fields = line.split()
            # Some words of the published GloVe files hold blanks, as ". . ." does, or are a blank.
            word = fields[: -self.dimensions]
            is_blank_word = len(fields) == self.dimensions and line[:1].isspace() and _are_numbers(fields)
            if (word and not any(map(_NUMBER.fullmatch, word[1:]))) or is_blank_word:
                yield b" ".join(word), place
            elif fields:
                raise ValueError(
                    f"Line {self._line(place)} has {len(fields) - 1} fields after its word, but the vectors have "
                    f"{self.dimensions} dimensions: {_shown(line)}. Repair the line, or download the file again."
                )
            place += len(line) + 1

    def _line_at(self, place: int) -> bytes:
        end = self.content.find(b"\n", place)
        return self.content[place : end if end >= 0 else None]

    def _line(self, place: int) -> int:
        blocks = (self.content[start : min(start + 2**24, place)] for start in range(0, place, 2**24))
        return 1 + sum(block.count(b"\n") for block in blocks)


def _are_numbers(fields: list[bytes]) -> bool:
    return all(map(_NUMBER.fullmatch, fields))


def _shown(line: bytes) -> str:
    return repr(line[:60].decode("utf-8", "replace"))
