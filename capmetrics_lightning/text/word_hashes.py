"""Words as stable 64-bit numbers, so that ranks and saved tables need no shared vocabulary.

Saved frequency tables hold these numbers: changing the hash needs a new version of that format.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice

from capmetrics_lightning.data.memory_cache import MemoryCache
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.text.tokenizer import Tokenizer

WORD_BYTES = 8
END_OF_SENTENCE = 0
_END = END_OF_SENTENCE.to_bytes(WORD_BYTES, "little")
_MOST_WORDS_HELD = 500_000


def content_hash(content: bytes) -> bytes:
    """Return the eight bytes of an int64 that stands for ``content``."""
    return hashlib.blake2b(content, digest_size=WORD_BYTES).digest()


class _WordHashes(dict[str, bytes]):
    def __missing__(self, word: str) -> bytes:
        if len(self) >= _MOST_WORDS_HELD:
            self.clear()
        hashed = self[word] = content_hash(word.encode("utf-8", "surrogatepass"))
        return hashed


_hash_word = _WordHashes().__getitem__
_hashed_clips: MemoryCache[tuple[str, str | None, int], bytes] = MemoryCache(2**28, lambda _, clip: 300 + len(clip))


def hash_words(words: Iterable[str]) -> bytes:
    """Return the words as int64 bytes."""
    return b"".join(map(_hash_word, words))


def hash_sentences(tokenized: Sequence[str], separator: str | None = None) -> list[bytes]:
    """Return the words of each sentence as int64 bytes. ``separator`` is that of ``str.split``."""
    return [hash_words(sentence.split(separator)) for sentence in tokenized]


def hash_clip(tokenized: Sequence[str], separator: str | None = None) -> bytes:
    """Return a hash of all that follows, then the words of each reference closed by ``END_OF_SENTENCE``."""
    words = _END.join(hash_sentences(tokenized, separator)) + _END
    return content_hash(words) + words


def hash_references(clips: Sequence[ClipReferences], tokenizer: Tokenizer, separator: str | None) -> list[bytes]:
    """Return ``hash_clip`` of each clip's tokenized references, working each out once for all epochs."""
    keys = [(tokenizer.identity, separator, clip.digest) for clip in clips]

    def prepare(missing: list[tuple[str, str | None, int]]) -> list[bytes]:
        new_clips = list(map(dict(zip(keys, clips, strict=True)).__getitem__, missing))
        tokenized = iter(tokenizer([reference for clip in new_clips for reference in clip]))
        return [hash_clip(list(islice(tokenized, len(clip))), separator) for clip in new_clips]

    return _hashed_clips.get_many(keys, prepare)
