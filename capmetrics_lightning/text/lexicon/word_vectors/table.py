"""Finding a word's vector through an index of word hashes."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.support.array_file import Arrays
from capmetrics_lightning.support.disk_cache import cached_arrays
from capmetrics_lightning.text.tokenizers.word_hashes import content_hash

Vector = NDArray[np.float32]

_INDEX_VERSION = 1
_SMALLEST_CACHED_BYTES = 2**20


@dataclass(frozen=True)
class VectorTable:
    """Word vectors that stay on disk until they are asked for.

    Attributes:
        index: What ``build_index`` gave.
        read: Returns the vector at a place that the index holds.
        title: Says in a signature what the vectors are.
    """

    index: Arrays
    read: Callable[[int], Vector]
    title: str

    @property
    def fingerprint(self) -> str:
        return f"{self.title}:{self.index['digest'].tobytes().hex()[:16]}"

    def find(self, words: Sequence[str]) -> list[Vector | None]:
        """Return each word's vector. A vector of zeros has no direction, and counts as none."""
        hashes, places = self.index["hashes"], self.index["places"]
        wanted = np.frombuffer(b"".join(content_hash(word.encode("utf-8", "surrogatepass")) for word in words), "<i8")
        rows = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
        found = zip(places[rows].tolist(), hashes[rows] == wanted, strict=True)
        vectors = (self.read(place) if is_known else None for place, is_known in found)
        return [vector if vector is not None and vector.any() else None for vector in vectors]


def build_index(entries: Iterable[tuple[bytes, int]], content: Iterable[bytes | memoryview]) -> Arrays:
    """Index words by their hash. Of a word's several entries the first is found, as in gensim.

    Args:
        entries: Each word, with the place of its vector.
        content: All that the vectors are read from, for the fingerprint.
    """
    joined, places, undecodable = bytearray(), [], 0
    for word, place in entries:
        joined += content_hash(word)
        places.append(place)
        undecodable += not word.isascii() and word.decode("utf-8", "ignore").encode() != word
    if not places:
        raise ValueError("There are no word vectors in it.")
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    hashes = np.frombuffer(joined, "<i8")
    order = np.argsort(hashes, kind="stable")
    return {
        "hashes": hashes[order],
        "places": np.array(places, dtype=np.int64)[order],
        "undecodable": np.array([undecodable], dtype=np.int64),
        "digest": np.frombuffer(digest.digest(), np.uint8),
    }


def stamp(files: Sequence[Path]) -> str:
    """Return a name that changes when one of the files does. Hashing gigabytes at every start would be too slow."""
    states = [(file, file.stat()) for file in files]
    facts = [(str(file), state.st_size, state.st_mtime_ns, state.st_ctime_ns) for file, state in states]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


def stored_index(files: Sequence[Path], build: Callable[[], Arrays]) -> Arrays:
    """Return the index of these files from the disk cache, unless building it takes no time."""
    if sum(file.stat().st_size for file in files) < _SMALLEST_CACHED_BYTES:
        return build()
    return cached_arrays(f"word-vectors-{stamp(files)}", _INDEX_VERSION, build)
