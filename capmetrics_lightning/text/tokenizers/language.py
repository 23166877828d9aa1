"""Noticing text that a tokenizer or a metric was not made for, from a few texts of each batch."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence

from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize
from capmetrics_lightning.text.tokenizers.unicode_words import HAN_AND_KANA

_SAMPLE = 16
# Steps of the golden ratio spread over a batch without falling in with languages that take turns.
_PLACES = [step * (5**0.5 - 1) / 2 % 1 for step in range(_SAMPLE)]
_CHARACTERS_READ = 200
# A stray foreign reference is common in English data sets. A quarter of the texts is not.
_SHARE = 0.25

_HAN_RUNS = re.compile(f"[{HAN_AND_KANA}]+")
_THAI_LAO_MYANMAR_KHMER_RUNS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+")
_LATIN = re.compile("[A-Za-z\u00aa-\u036f\u1e00-\u1eff\uff21-\uff5a]")

_ENGLISH = "a an and are at by for from has her his in into is it of on some that the their there to two was while with"
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_FOREIGN_BY_LANGUAGE = {
    "Spanish": "un una unos unas el la los las de del en con por para está están y su se sobre hombre mujer",
    "Portuguese": "um uma os da dos das em na com estão e ao homem mulher",
    "French": "une le les des du et est sont dans sur avec au qui sa homme femme",
    "Italian": "il lo gli di che sta sul sulla della nel uomo",
    "German": "ein eine einem einen einer der das dem den und ist mit auf im zwei mann frau",
    "Dutch": "een het op van zijn aan vrouw",
    "Nordic": "ett og och på med som är er kvinde kvinna",
    "Slavic": "na w z się je v ve mężczyzna kobieta muž žena",
    "Turkish": "bir ve ile iki adam kadın",
    "Indonesian": "seorang sebuah sedang yang dan dengan pria wanita",
    "Vietnamese": "một người đang và của trên trong với",
}
_FOREIGN_WORDS = frozenset(" ".join(_FOREIGN_BY_LANGUAGE.values()).split())

_FOR_CHINESE = (
    "The captions or references look like Chinese or Japanese without spaces, and tokenizer={!r} takes a whole phrase "
    "for one word, so the scores mean little. Pass tokenizer='chinese' to score characters, or a word segmenter as a "
    "function."
)
_FOR_THAI = (
    "The captions or references look like Thai, Lao, Khmer or Burmese without spaces, and tokenizer={!r} takes a whole "
    "phrase for one word, so the scores mean little. Pass a word segmenter as a function for tokenizer=."
)
_FOR_LOST_LETTERS = (
    "The default tokenizer drops letters or vowel signs of the script that the captions or references are in, so the "
    "scores mean little. Pass tokenizer='unicode'."
)


def warn_of_wrong_tokenizer(tokenizer: str, captions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    """Warn if a named tokenizer cannot find the words. Messages quote no text, so Python shows each once."""
    if tokenizer not in ("ptb", "none", "unicode", "chinese"):
        return
    samples = [sample for sample in _samples(captions, references) if not all(map(str.isascii, sample))]
    if tokenizer != "chinese" and _often(lambda text: _unsegmented(text, _HAN_RUNS, 5), samples):
        warnings.warn(_FOR_CHINESE.format(tokenizer), stacklevel=2)
    elif _often(lambda text: _unsegmented(text, _THAI_LAO_MYANMAR_KHMER_RUNS, 12), samples):
        warnings.warn(_FOR_THAI.format(tokenizer), stacklevel=2)
    elif tokenizer == "ptb" and _often(_loses_letters, samples):
        warnings.warn(_FOR_LOST_LETTERS, stacklevel=2)


def looks_foreign(captions: Sequence[str], references: Sequence[Sequence[str]]) -> bool:
    """Return whether the captions or the references are plainly in another language than English."""
    return _often(_is_foreign, _samples(captions, references))


def warn_unless_english(metric: str, captions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    """Warn if the captions or the references are plainly in another language."""
    if looks_foreign(captions, references):
        warnings.warn(
            f"{metric} is made for English, and the captions or references look like another language, so its scores "
            "mean little. Use BLEU, ROUGE or CIDEr with tokenizer='unicode' or 'chinese', or a multilingual model "
            "where the metric takes one.",
            stacklevel=2,
        )


def _samples(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[str]]:
    count = len(captions)
    positions = range(count) if count <= _SAMPLE else [int(place * count) for place in _PLACES]
    clips = [references[position] for position in positions] if references else []
    return [
        [captions[position][:_CHARACTERS_READ] for position in positions],
        [text[:_CHARACTERS_READ] for clip in clips for text in clip[: _SAMPLE // len(clips)]],
    ]


def _often(test: Callable[[str], bool], samples: list[list[str]]) -> bool:
    return any(sample and sum(map(test, sample)) >= _SHARE * len(sample) for sample in samples)


def _letters(text: str) -> int:
    return sum(unicodedata.category(character)[0] in "LM" for character in text)


def _is_in_another_script(text: str) -> bool:
    if text.isascii():
        return False
    letters = list(filter(str.isalpha, text))
    return 2 * len(_LATIN.findall("".join(letters))) < len(letters)


def _unsegmented(text: str, script: re.Pattern[str], longer_than_words: int) -> bool:
    runs = script.findall(text)
    length = sum(map(len, runs))
    return bool(runs) and length >= longer_than_words * len(runs) and 2 * length > _letters(text)


def _loses_letters(text: str) -> bool:
    return _is_in_another_script(text) and _letters(ptb_tokenize([text])[0]) < 0.9 * _letters(text)


def _is_foreign(text: str) -> bool:
    words = text.lower().split()
    foreign = len(_FOREIGN_WORDS.intersection(words))
    return (foreign >= 2 and foreign > len(_ENGLISH_WORDS.intersection(words)) + 1) or _is_in_another_script(text)
