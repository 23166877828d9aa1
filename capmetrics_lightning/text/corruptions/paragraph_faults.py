"""Faults for probes of paragraphs. Case and punctuation stay, since metrics of paragraphs need the sentences.

Each function takes the sentences of a paragraph, its surroundings and the source of its draws. It gives the spoilt
sentences, or None where it cannot be sure of a fault.
"""

import re
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from capmetrics_lightning.text.corruptions.faults import change_color, change_count, replace_object
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.scene_graphs.tree import Word
from capmetrics_lightning.text.words import beginning_of, split_sentences

_WORD = re.compile(r"[^\W_]+")
_FEWEST_CONTENT_WORDS = 3


class Surroundings(NamedTuple):
    """All references of a paragraph's clip, some of other clips, and a parser of words that are joined by spaces."""

    references: Sequence[str]
    strangers: Sequence[str]
    parse: Callable[[str], list[Word]]


ParagraphFault = Callable[[list[str], Surroundings, Random], list[str] | None]


def closed_sentences(paragraph: str) -> list[str]:
    """Return the sentences, each with a final mark, so that they stay apart in any order."""
    return [text if text.endswith((".", "!", "?")) else f"{text}." for text in split_sentences(paragraph) if text]


def invent_sentence(sentences: list[str], around: Surroundings, rng: Random) -> list[str] | None:
    """Put in a sentence of another clip, most of whose content words no reference of this one has."""
    said = _stems(" ".join(around.references))
    choices = [text for other in around.strangers for text in closed_sentences(other) if _is_new(text, said)]
    place = rng.randint(1, len(sentences))
    return [*sentences[:place], rng.choice(choices), *sentences[place:]] if choices else None


def drop_sentence(sentences: list[str], around: Surroundings, rng: Random) -> list[str] | None:
    """Leave out a sentence, most of whose content words the others do not have."""
    rests = [(text, sentences[:place] + sentences[place + 1 :]) for place, text in enumerate(sentences)]
    choices = [rest for text, rest in rests if _is_new(text, _stems(" ".join(rest)))]
    return rng.choice(choices) if choices else None


def reorder_sentences(sentences: list[str], around: Surroundings, rng: Random) -> list[str] | None:
    """Exchange a sentence of the first half with one of the second."""
    half = len(sentences) // 2
    first, second = rng.randrange(half), rng.randrange(len(sentences) - half, len(sentences))
    swapped = list(sentences)
    swapped[first], swapped[second] = sentences[second], sentences[first]
    return swapped if swapped != sentences else None


def change_detail(sentences: list[str], around: Surroundings, rng: Random) -> list[str] | None:
    """Give one thing, colour or number that no reference has."""
    references = [" ".join(_WORD.findall(text.lower())) for text in around.references]
    faults = [replace_object, change_color, change_count]
    for place in rng.sample(range(len(sentences)), len(sentences)):
        written = [word.lower() for word in _WORD.findall(sentences[place])]
        words = around.parse(" ".join(written))
        for fault in rng.sample(faults, len(faults)):
            if changed := fault(words, references, rng):
                return [*sentences[:place], _reworded(sentences[place], changed.split()), *sentences[place + 1 :]]
    return None


PARAGRAPH_FAULTS: dict[str, ParagraphFault] = {
    "invented_sentence": invent_sentence,
    "dropped_sentence": drop_sentence,
    "reordered_sentences": reorder_sentences,
    "changed_detail": change_detail,
}


def _stems(text: str) -> set[str]:
    return {beginning_of(word) for word in _WORD.findall(text.lower()) if word not in STOP_WORDS}


def _is_new(sentence: str, said: set[str]) -> bool:
    stems = _stems(sentence)
    return len(stems) >= _FEWEST_CONTENT_WORDS and 2 * len(stems - said) > len(stems)


def _reworded(sentence: str, words: list[str]) -> str:
    """Put as many lower-case words in place of a sentence's own, keeping its capitals and all that lies between."""
    remaining = iter(words)

    def replace(old: re.Match[str]) -> str:
        new = next(remaining)
        return old[0] if new == old[0].lower() else new.capitalize() if old[0][0].isupper() else new

    return _WORD.sub(replace, sentence)
