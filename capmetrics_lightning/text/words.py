"""The words and sentences of a text, for metrics that ignore punctuation."""

import math
import re
import unicodedata
from typing import TypeVar

Item = TypeVar("Item")

# <unk> stands for a word, and a caption must not gain by its removal.
_UNKNOWN = "<unk>"
_MARKUP = re.compile(r"(?!(?i:<unk>))<[^\s<>]{1,40}>|\[(?:PAD|CLS|SEP|MASK|BOS|EOS)\]")
_AMPERSAND = re.compile(r"(?<=\w) & (?=\w)")
_BRACKET = re.compile(r"-[lr][rsc]b-")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
# Fewer words before a full stop are more often an abbreviation or the number of a list's item.
_SHORTEST_SENTENCE = 3


def beginning_of(word: str) -> str:
    """Return the part by which words are compared, so that "jumps" and "jumping" are one."""
    return word[:4]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def is_punctuation(token: str) -> bool:
    """Whether a token is such as ``!!`` or ``*``, which the PTB tokenizer keeps. ``&`` and ``%`` are read as words."""
    return not token.isalnum() and all(unicodedata.category(mark)[0] == "P" and mark not in "&%" for mark in token)


def without_markup(text: str) -> str:
    """Drop tags and special tokens, and spell out an ampersand between words."""
    return _AMPERSAND.sub(" and ", _MARKUP.sub(" ", text))


def blank_markup(text: str) -> str:
    """Put as many spaces in place of tags and special tokens, so that the words keep their places."""
    return _MARKUP.sub(lambda tag: " " * len(tag[0]), text)


def words_only(tokenized: str) -> str:
    """Keep the PTB tokens that have a letter or a digit. Nothing is left of a text whose words are all unknown."""
    words = [token for token in tokenized.split() if any(map(str.isalnum, token)) and not _BRACKET.fullmatch(token)]
    return " ".join(words) if set(words) != {_UNKNOWN} else ""


def split_sentences(text: str) -> list[str]:
    """Split at full stops and line breaks. A fragment of a word or two stays with its neighbour."""
    sentences: list[list[str]] = []
    for words in map(str.split, _SENTENCE_END.split(text)):
        if sentences and min(len(words), len(sentences[-1])) < _SHORTEST_SENTENCE:
            sentences[-1] += words
        else:
            sentences.append(words)
    return list(map(" ".join, sentences))


def split_evenly(words: list[Item], longest: int) -> list[list[Item]]:
    """Split into as few parts of about equal length as keep each within ``longest``."""
    size = math.ceil(len(words) / math.ceil(len(words) / longest)) if words else 1
    return [words[start : start + size] for start in range(0, len(words), size)]


def as_sentence(text: str) -> str:
    """Add a capital and a full stop, as in the sentences that classifiers of entailment were trained on."""
    return f"{text[:1].upper()}{text[1:]}."
