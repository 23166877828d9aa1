"""Words as stable 64-bit numbers, so that ranks and saved tables need no shared vocabulary.

Saved frequency tables hold these numbers: changing the hash needs a new version of that format.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.support.ids import as_integer
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.text.tokenizers.choice import Tokenizer

if TYPE_CHECKING:
    from torch import Tensor

Numbers = TypeVar("Numbers", "Tensor", NDArray[np.int64])
Separator = Literal[" "] | None

WORD_BYTES = 8
END_OF_SENTENCE = 0
_END = END_OF_SENTENCE.to_bytes(WORD_BYTES, "little")
_MOST_WORDS_HELD = 500_000
_MOST_DIGITS = 18
_OFFSET = 0x3C6E_F372_FE94_F82B
_FACTORS = (0x6A09_E667_F3BC_C909, 0x510E_527F_ADE6_82D1, 0x5BE0_CD19_137E_2179)


def content_hash(content: bytes) -> bytes:
    """Return the eight bytes of an int64 that stands for ``content``."""
    return hashlib.blake2b(content, digest_size=WORD_BYTES).digest()


def hash_numbers(numbers: Numbers) -> Numbers:
    """Return the hashes of the decimal words for these int64. Token ids thus match tables keyed by such words."""
    mixed = numbers + _OFFSET
    for factor in _FACTORS:
        # Folding the upper half into the lower and multiplying by an odd number are both one-to-one.
        mixed = (mixed ^ ((mixed >> 32) & 0xFFFF_FFFF)) * factor
    return mixed ^ ((mixed >> 32) & 0xFFFF_FFFF)


class _WordHashes(dict[str, bytes]):
    def __missing__(self, word: str) -> bytes:
        if len(self) >= _MOST_WORDS_HELD:
            self.clear()
        number = as_integer(word) if len(word) <= _MOST_DIGITS and word[-1:].isdigit() else None
        if number is None:
            self[word] = content_hash(word.encode("utf-8", "surrogatepass"))
        else:
            self[word] = hash_numbers(np.array([number], np.int64)).tobytes()
        return self[word]


_hash_word = _WordHashes().__getitem__
# A clip split at any white space, and at each single space. Nearly always these are one object.
_hashed_clips: MemoryCache[tuple[str, int], tuple[bytes, bytes]] = MemoryCache(
    2**29, lambda _, clip: 350 + len(clip[0])
)


def hash_words(words: Iterable[str]) -> bytes:
    """Return the words as int64 bytes."""
    return b"".join(map(_hash_word, words))


def hash_whole(words: Iterable[str]) -> bytes:
    """Return one int64 that stands for these words in this order."""
    return content_hash(hash_words(words))


def hash_sentences(tokenized: Sequence[str], separator: str | None = None) -> list[bytes]:
    """Return the words of each sentence as int64 bytes. ``separator`` is that of ``str.split``."""
    return [b"".join(map(_hash_word, sentence.split(separator))) for sentence in tokenized]


@remembered(4)
def hash_captions(captions: tuple[str, ...], tokenizer: Tokenizer) -> tuple[list[bytes], list[bytes]]:
    """Return ``hash_sentences`` of a batch for each ``Separator``, once for all the metrics that get that batch."""
    tokenized = tokenizer(captions)
    usual = hash_sentences(tokenized)
    return usual, usual if _is_singly_spaced(tokenized) else hash_sentences(tokenized, " ")


def hash_clip(tokenized: Sequence[str], separator: str | None = None) -> bytes:
    """Return a hash of all that follows, then the words of each reference closed by ``END_OF_SENTENCE``."""
    words = _END.join(hash_sentences(tokenized, separator)) + _END
    return content_hash(words) + words


def hash_references(clips: Sequence[ClipReferences], tokenizer: Tokenizer, separator: Separator) -> list[bytes]:
    """Return ``hash_clip`` of each clip's tokenized references, working each out once for all epochs."""
    keys = [(tokenizer.identity, clip.digest) for clip in clips]

    def prepare(new_clips: list[ClipReferences]) -> list[tuple[bytes, bytes]]:
        tokenized = iter(tokenizer([reference for clip in new_clips for reference in clip]))
        return [_hash_both_ways(list(islice(tokenized, len(clip)))) for clip in new_clips]

    return list(map(itemgetter(separator is not None), _hashed_clips.get_for(clips, keys, prepare)))


def _hash_both_ways(tokenized: list[str]) -> tuple[bytes, bytes]:
    usual = hash_clip(tokenized)
    return usual, usual if _is_singly_spaced(tokenized) else hash_clip(tokenized, " ")


def _is_singly_spaced(tokenized: list[str]) -> bool:
    text = f" {' '.join(tokenized)} "
    # No white space but the plain one is printable.
    return text.isprintable() and "  " not in text
