"""Captions in, space-joined tokens out: plain words skip the lexer, and other chunks between spaces meet it once."""

import re
import reprlib
from collections.abc import Iterable, Mapping

from capmetrics_lightning.text.tokenizers.ptb.lexer import lex
from capmetrics_lightning.text.tokenizers.ptb.word_lists import ABBREVIATION_BEFORE_LIMITED, ABBREVIATION_BEFORE_NUMBER

_MAX_CACHED_CHUNKS = 100_000
_MAX_CACHED_LENGTH = 40
# No token holds a line break, so one can mark a chunk whose tokens depend on its neighbours.
_NEEDS_CONTEXT = "\n"
_REACHES_ACROSS_SPACE = re.compile(
    "|".join(
        (
            r"\s",  # other white space, which rules also look across
            r"^\..",  # ". . .5"
            r"<[!?]|</?[A-Za-z][\w.:-]*$",  # "<a b>"
            rf"(?:{ABBREVIATION_BEFORE_NUMBER}|{ABBREVIATION_BEFORE_LIMITED})\.$",  # "no. 5", "PTY. Ltd"
        )
    )
)
# "the letter A. The" loses the period that "the letter A." keeps.
_ENDS_IN_INITIAL = re.compile(r"(?:^| )[a-z]\.$")
# "3 1/2" and "(12) 345 678" are one token each.
_SPACE_IN_NUMBER = re.compile(r" (?=\d)(?:(?<=\d )|(?<=\d\) ))")
_LETTERS_AND_SPACES = re.compile("[A-Za-z][A-Za-z ]*")


class _ChunkCache(dict[str, str]):
    """Tokens by chunk. It is emptied when full, since tracking use would cost more than the look-up itself."""

    def __missing__(self, chunk: str) -> str:
        tokens = _NEEDS_CONTEXT if _REACHES_ACROSS_SPACE.search(chunk) else lex(chunk)
        if _ENDS_IN_INITIAL.search(tokens):
            tokens = _NEEDS_CONTEXT
        if len(chunk) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHED_CHUNKS:
                self.clear()
            self[chunk] = tokens
        return tokens


_CHUNKS = _ChunkCache()


def ptb_tokenize(captions: Iterable[str]) -> list[str]:
    """Tokenize captions as pycocoevalcap 1.2's ``PTBTokenizer`` does, without Java.

    Unlike there, a caption's result never depends on the next caption, and every line separator reads as a space.

    Args:
        captions: The captions, one string each.

    Returns:
        For each caption, its lower-case tokens joined by spaces, without most punctuation. A token such as ``3 1/2``
        holds a no-break space.

    Raises:
        TypeError: If ``captions`` is a single string or a mapping, or holds anything but strings.

    Example:
        >>> ptb_tokenize(["A man's dog isn't here.", "Two (red) cars, 3.5mm apart!"])
        ["a man 's dog is n't here", 'two -lrb- red -rrb- cars 3.5 mm apart']
    """
    if isinstance(captions, Mapping):
        raise TypeError("captions is a mapping, whose keys would be tokenized. Pass list(captions.values()).")
    if isinstance(captions, str | bytes) or not isinstance(captions, Iterable):
        raise TypeError(
            f"captions must be a list of strings, not the {type(captions).__name__} {reprlib.repr(captions)}. "
            "For one caption, pass [caption]."
        )
    tokenized: list[str] = []
    for caption in captions:
        if not isinstance(caption, str):
            raise TypeError(
                f"captions[{len(tokenized)}] must be a string, not the {type(caption).__name__} "
                f"{reprlib.repr(caption)}. Pass one string a caption: decode token ids and bytes, flatten nested "
                'lists, and give "" for a missing caption.'
            )
        tokenized.append(_tokenize_plain(caption) or _tokenize_by_chunk(caption))
    return tokenized


def _tokenize_plain(caption: str) -> str | None:
    """Tokenize a caption that is ASCII words and commas up to its last chunk; give None for any other."""
    text = caption.strip(" \n").replace(", ", " ")
    words, _, last_chunk = text.rpartition(" ")
    if "  " in text or not _LETTERS_AND_SPACES.fullmatch(words):
        return None
    words = words.lower()
    # Each fused word (cannot, gonna, gotta, lemme...) holds one of these, and this is faster than a pattern.
    if "nnot" in words or "nna" in words or "tta" in words or "mme" in words:
        return None
    last_tokens = _CHUNKS[last_chunk]
    if last_tokens == _NEEDS_CONTEXT:
        return None
    return f"{words} {last_tokens}" if last_tokens else words


def _tokenize_by_chunk(caption: str) -> str:
    caption = caption.replace("\n", " ")
    tokens = " ".join(filter(None, map(_CHUNKS.__getitem__, caption.split(" "))))
    return lex(caption) if _NEEDS_CONTEXT in tokens or _SPACE_IN_NUMBER.search(caption) else tokens
