"""Meteor's paraphrase table as arrays that are built once and then mapped into memory.

A phrase is known by a 64-bit key, the sum of ``byte[n] * BASE ** (n + 1)`` over its words, each followed by a space.
NumPy can thus key the whole file, and a phrase's key follows from those of its words. A phrase outside the table has
about one chance in 10^13 of being taken for one inside.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from capmetrics_lightning.support.array_file import Arrays
from capmetrics_lightning.support.disk_cache import cached_arrays
from capmetrics_lightning.text.lexicon.meteor.files import REMEDY, DataFile

_VERSION = 1
_BASE = 0x9E3779B97F4A7C15
_MODULUS = 1 << 64
_BLOCK_BYTES = 1 << 18
_SPACE, _NEWLINE = ord(" "), ord("\n")


class ParaphraseIndex(NamedTuple):
    """Phrases are numbered in the order of their keys.

    Attributes:
        keys: The key of each phrase, ascending.
        buckets: Keys with ``key >> shift == b`` lie in ``keys[buckets[b]:buckets[b + 1]]``.
        offsets: Phrase ``p`` owns ``offsets[p]:offsets[p + 1]`` of ``partners`` and ``places``.
        partners: The other phrase of each pair that a phrase is in.
        places: Twice the pair's position in the file, plus 1 if the owner is its second phrase.
        shift: See ``buckets``.
        longest: The most words in a phrase.
    """

    keys: NDArray[np.uint64]
    buckets: NDArray[np.int32]
    offsets: NDArray[np.int32]
    partners: NDArray[np.int32]
    places: NDArray[np.int32]
    shift: int
    longest: int


def load_paraphrases(file: DataFile) -> ParaphraseIndex:
    """Return the index of a paraphrase table, from the cache if it is there."""
    arrays = cached_arrays(f"meteor-paraphrases-{file.checksum}", _VERSION, lambda: _build_index(file))
    shift, longest = arrays["sizes"].tolist()
    return ParaphraseIndex(
        arrays["keys"].view(np.uint64),
        arrays["buckets"],
        arrays["offsets"],
        arrays["partners"],
        arrays["places"],
        shift,
        longest,
    )


def word_key(word: str) -> tuple[int, int]:
    """Return the key of a one-word phrase, and the factor on the key of whatever follows it, modulo 2^64."""
    key, factor = 0, 1
    for byte in f"{word} ".encode(errors="surrogatepass"):
        factor = factor * _BASE % _MODULUS
        key += byte * factor
    return key % _MODULUS, factor


def _build_index(file: DataFile) -> Arrays:
    path = file.unchanged_path()
    try:
        keys, longest = _read_keys(path)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise ValueError(f"{path} is damaged or is not a paraphrase table ({error}). {REMEDY}") from error
    places = np.argsort(keys).astype(np.int32)
    keys.sort()
    is_first = np.concatenate(([True], keys[1:] != keys[:-1]))
    keys = keys[is_first]
    phrase_at = np.empty_like(places)
    phrase_at[places] = np.cumsum(is_first, dtype=np.int32) - 1
    bits = max(len(keys).bit_length() - 2, 1)
    bucket_floors = np.arange(1 << bits, dtype=np.uint64) << np.uint64(64 - bits)
    return {
        "keys": keys.view(np.int64),
        "buckets": np.append(np.searchsorted(keys, bucket_floors), len(keys)).astype(np.int32),
        "offsets": np.append(np.flatnonzero(is_first), len(places)).astype(np.int32),
        "partners": phrase_at[places ^ 1],
        "places": places,
        "sizes": np.array([64 - bits, longest], dtype=np.int64),
    }


def _read_keys(path: Path) -> tuple[NDArray[np.uint64], int]:
    """Return the keys of the first and second phrase of each pair in turn, and the most words in a phrase."""
    powers = np.cumprod(np.full(2 * _BLOCK_BYTES, _BASE, dtype=np.uint64))
    inverse_powers = np.cumprod(np.full(2 * _BLOCK_BYTES, pow(_BASE, -1, _MODULUS), dtype=np.uint64))
    inverse_powers *= np.uint64(_BASE)
    keys = bytearray()
    lines = longest = 0
    for block in _blocks_of_lines(path):
        text = _singly_spaced(block)
        ends = np.flatnonzero(text == _NEWLINE)
        starts = np.concatenate(([0], ends[:-1] + 1))
        text[ends] = _SPACE
        # Each pair comes after a line with its probability, which Meteor ignores.
        is_phrase = np.arange(lines, lines + len(ends)) % 3 != 0
        lines += len(ends)
        line_keys = np.add.reduceat(text * powers[: len(text)], starts) * inverse_powers[starts]
        keys += line_keys[is_phrase].tobytes()
        longest = int(np.add.reduceat(text == _SPACE, starts, dtype=np.int32)[is_phrase].max(initial=longest))
    if lines == 0 or lines % 3:
        raise ValueError(f"it has {lines} lines, where each pair takes three")
    return np.frombuffer(keys, dtype=np.uint64), longest


def _blocks_of_lines(path: Path) -> Iterator[bytes]:
    with (
        path.open("rb") as packed,
        gzip.open(packed) as file,
        tqdm(desc="Indexing METEOR's paraphrases", total=path.stat().st_size, unit="B", unit_scale=True) as progress,
    ):
        while block := file.read(_BLOCK_BYTES):
            rest_of_line = file.readline(_BLOCK_BYTES - 1)
            if len(rest_of_line) == _BLOCK_BYTES - 1:
                raise ValueError("a line is too long")
            yield (block + rest_of_line).removesuffix(b"\n") + b"\n"
            progress.update(packed.tell() - progress.n)


def _singly_spaced(block: bytes) -> NDArray[np.uint8]:
    """Return the bytes with one space between words and none around them. Only an edited table has others."""
    text = np.frombuffer(block, dtype=np.uint8)
    blank = text <= _SPACE
    if blank[0] or (blank[1:] & blank[:-1]).any() or b"\t" in block:
        block = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t\r\f]+", b" ", block))
    return np.frombuffer(bytearray(block), dtype=np.uint8)
