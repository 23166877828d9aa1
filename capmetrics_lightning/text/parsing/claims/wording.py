"""Repetition and broken grammar, to which sentence vectors are nearly blind."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.scene_graphs.tree import Word

Joint = tuple[str, str]

START, END = "(start)", "(end)"

_CLASSES = {
    "article": "a an the its my our their your",
    "of": "of",
    # These hardly ever go without their noun, unlike the "in" of "a man walks in".
    "binding": "at from into onto with",
    "preposition": "by for in on to",
    "conjunction": "and or but",
    "auxiliary": "is are was were",
    "pronoun": "he she it they him them",
    "start": START,
    "end": END,
}
_CLASS_OF = {word: name for name, words in _CLASSES.items() for word in words.split()}
_CANNOT_FOLLOW = {
    "start": {"of", "conjunction", "auxiliary"},
    "article": {*_CLASSES, "VBZ"},
    "of": {"of", "binding", "preposition", "conjunction", "auxiliary", "end", "VBZ"},
    "binding": {"of", "binding", "conjunction", "auxiliary", "end", "VBZ"},
    "preposition": {"of", "auxiliary"},
    "conjunction": {"of", "end"},
    "auxiliary": {"conjunction", "auxiliary", "end", "VBZ"},
    "JJ": {"article", "auxiliary"},
}
_MOST_CONTENT_WORDS_IN_A_ROW = 6
_MOST_NOUNS_IN_A_ROW = 3
_MOST_WITHOUT_ANY_FUNCTION_WORD = 2
_PHRASE = 3


def joints(texts: Sequence[str]) -> list[Joint]:
    """Return the pairs of neighbouring words, with the start and the end."""
    return list(pairwise([START, *texts, END]))


def suspect_joints(words: Sequence[Word]) -> dict[int, Joint]:
    """Return the neighbours that English does not put together, by place. The joint before a word has its place."""
    classes = ["start", *(_CLASS_OF.get(word.text, word.tag) for word in words), "end"]
    broken = {place for place, (left, right) in enumerate(pairwise(classes)) if right in _CANNOT_FOLLOW.get(left, ())}
    # A list of keywords has no word that could be out of place.
    most = _MOST_WITHOUT_ANY_FUNCTION_WORD if all(map(_is_content, words)) else _MOST_CONTENT_WORDS_IN_A_ROW
    for is_listed, longest in ((_is_content, most), (attrgetter("is_noun"), _MOST_NOUNS_IN_A_ROW)):
        for is_run, run in groupby(range(len(words)), list(map(is_listed, words)).__getitem__):
            if is_run:
                broken.update(list(run)[longest:])
    pairs = joints([word.text for word in words])
    return {place: pairs[place] for place in sorted(broken)}


def repeated_words(words: Sequence[Word]) -> list[str]:
    """Return the words that only say again what has been said.

    Those are a word straight after itself, a phrase of three words that has come before, and a content word from its
    third time on.
    """
    texts, repeated = [word.text for word in words], set()
    phrases: set[tuple[str, ...]] = set()
    times: dict[str, int] = {}
    for place, word in enumerate(words):
        times[word.lemma] = times.get(word.lemma, 0) + 1
        if texts[place - 1 : place] == [word.text] or (_is_content(word) and times[word.lemma] > 2):
            repeated.add(place)
        phrase = tuple(texts[place : place + _PHRASE])
        if phrase in phrases:
            repeated.update(range(place, place + _PHRASE))
        phrases.add(phrase)
    return [texts[place] for place in sorted(repeated)]


def _is_content(word: Word) -> bool:
    return word.text not in STOP_WORDS and word.text[0].isalnum()
