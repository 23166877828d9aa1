"""From a word to its WordNet 3.0 synsets, by the tables and rules of Meteor 1.5."""

import numpy as np

from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.text.lexicon.meteor.files import REMEDY, DataFile

_NO_ENTRY = 0
# In order of precedence: nouns, verbs, adjectives.
_ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man")),
    *(("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    *(("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
)
_ANY_ENDING = tuple(ending for ending, _ in _ENDINGS)


class WordNet:
    """The synsets of words and of their base forms. Get one from :func:`read_wordnet`.

    A synset's number carries no part of speech, so a few unrelated synsets share one, as they do in Meteor.

    Attributes:
        numbers: The synsets of all entries, end to end, for compiled code.
        offsets: Entry ``e`` owns ``numbers[offsets[e]:offsets[e + 1]]``.
    """

    def __init__(self, synsets: DataFile, irregular_forms: DataFile) -> None:
        words, listed = _line_pairs(synsets)
        entries = ["", *listed]
        self._entry_of_word = dict(zip(words, range(1, len(entries)), strict=True))
        self._entry_of_bases: dict[str, int] = {}
        for base, forms in zip(*_line_pairs(irregular_forms), strict=True):
            for form in forms.split():
                if form not in self._entry_of_bases:
                    self._entry_of_bases[form] = len(entries)
                    entries.append("")
                entries[self._entry_of_bases[form]] += " " + entries[self._entry_of_word.get(base, _NO_ENTRY)]
        self.offsets = np.cumsum([0, *map(len, map(str.split, entries))], dtype=np.int64)
        self.numbers = np.fromstring(" ".join(entries), np.int32, sep=" ")

    def synsets(self, word: str) -> frozenset[int]:
        """Return the synsets of a lower-case word and of its base forms. ``_`` joins the words of a phrase."""
        spans = (self.numbers[self.offsets[entry] : self.offsets[entry + 1]] for entry in self.entries(word))
        return frozenset(number for span in spans for number in span.tolist())

    def entries(self, word: str) -> tuple[int, int]:
        """Return the entry of the word itself and that of its base forms. Either may be empty."""
        return self._entry_of_word.get(word, _NO_ENTRY), self._base_entry(word)

    def _base_entry(self, word: str) -> int:
        if word in self._entry_of_bases:
            return self._entry_of_bases[word]
        if len(word) > 2 and word.endswith(_ANY_ENDING) and not word.endswith("ss"):
            for ending, replacement in _ENDINGS:
                if word.endswith(ending) and (base := word[: -len(ending)] + replacement) in self._entry_of_word:
                    return self._entry_of_word[base]
        return _NO_ENTRY


@remembered(2)
def read_wordnet(synsets: DataFile, irregular_forms: DataFile) -> WordNet:
    """Return the WordNet in these files of Meteor's jar, reading it once."""
    return WordNet(synsets, irregular_forms)


def _line_pairs(member: DataFile) -> tuple[list[str], list[str]]:
    lines = member.lines()
    if len(lines) % 2:
        raise ValueError(f"Meteor's {member.name} must consist of pairs of lines. {REMEDY}")
    return lines[::2], lines[1::2]
