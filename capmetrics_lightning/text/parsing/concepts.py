"""The stemmed content words of a sentence, as SMURF's SPARCS finds them."""

import re
import string
from functools import cache
from typing import Any

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS

PUNCTUATION = frozenset(string.punctuation)

# When SMURF's scores were published, NLTK split an opening quote only from a word of one letter. Later releases split
# it from every word, which turns the first word of a phrase in single quotes into a concept.
_OPENING_QUOTE = re.compile(r"(?i)'(?![mtsdn])(?=\w\b)")


def clean(sentence: str) -> str:
    """Return the sentence in lower case and without full stops."""
    return sentence.lower().rstrip().replace(" .", "").replace(".", "")


@remembered(2**17)
def concepts(sentence: str) -> tuple[str, ...]:
    """Return the distinct stems of the words that are not stop words and hold no punctuation.

    >>> concepts("The skies, and a dying sky over ice-cream.")
    ('die', 'sky')
    """
    words = word_tokenizer().tokenize(clean(sentence))
    return tuple(sorted({_stem(word) for word in words if word not in STOP_WORDS and PUNCTUATION.isdisjoint(word)}))


@cache
def word_tokenizer() -> Any:
    """Return NLTK's word tokenizer, which needs no downloaded data."""
    tokenizer = import_extra("nltk.tokenize", "semantic").NLTKWordTokenizer()
    others = [rule for rule in tokenizer.STARTING_QUOTES if "re|ve|ll" not in rule[0].pattern]
    tokenizer.STARTING_QUOTES = [*others, (_OPENING_QUOTE, "' ")]
    return tokenizer


@remembered(2**16)
def _stem(word: str) -> str:
    # NLTK's default mode departs from Porter's algorithm, so snowballstemmer's would not do.
    from nltk.stem import PorterStemmer

    return str(PorterStemmer().stem(word))
