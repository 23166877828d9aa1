"""Telling the language of a caption or of a clip's references, as far as tokenizers and English metrics care."""

import enum
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize
from capmetrics_lightning.text.tokenizers.unicode_words import HAN_AND_KANA

_CHARACTERS_READ = 200
_REFERENCES_READ = 5
# A stray foreign clip is common in English data sets. A tenth of the clips is not.
_STRAY_SHARE = 0.1
# In characters, the most that segmented words have on average.
_HAN_WORD, _THAI_WORD = 3.5, 12

_HAN_RUNS = re.compile(f"[{HAN_AND_KANA}]+")
_GAP_IN_HAN = re.compile(f"[{HAN_AND_KANA}] (?=[{HAN_AND_KANA}])")
_THAI_LAO_MYANMAR_KHMER_RUNS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+")
_LATIN = re.compile("[A-Za-z\u00aa-\u036f\u1e00-\u1eff\uff21-\uff5a]+")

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


class Language(enum.IntEnum):
    """The numbers are part of a metric's state."""

    # Also a text that is too short to tell.
    ENGLISH = 0
    OTHER_LATIN = 1
    # Another script, with spaces between its words.
    SPACED = 2
    # The same, but the PTB tokenizer drops some of its letters or vowel signs.
    SPACED_WITH_SIGNS = 3
    # Chinese or Japanese without spaces.
    CHINESE = 4
    # Thai, Lao, Khmer or Burmese without spaces.
    THAI = 5
    NO_LETTERS = 6


IN_LATIN_SCRIPT = (Language.ENGLISH, Language.OTHER_LATIN)
_clip_languages: MemoryCache[int, Language] = MemoryCache(2**27, lambda *_: 200)


def language_of(text: str) -> Language:
    text = text[:_CHARACTERS_READ]
    if not text.isascii() and (script := _other_script(text)):
        return script
    words = text.lower().split()
    foreign = len(_FOREIGN_WORDS.intersection(words))
    if foreign >= 2 and foreign > len(_ENGLISH_WORDS.intersection(words)) + 1:
        return Language.OTHER_LATIN
    return Language.ENGLISH if _LATIN.search(text) else Language.NO_LETTERS


@remembered(4)
def caption_languages(captions: tuple[str, ...]) -> list[Language]:
    """Several metrics get the same batch in turn."""
    return list(map(language_of, captions))


def clip_languages(clips: Sequence[ClipReferences]) -> list[Language]:
    """Return the language of most of each clip's first references, working it out once for all epochs."""
    return _clip_languages.get_for(clips, [clip.digest for clip in clips], lambda new: map(_clip_language, new))


def looks_foreign(texts: Sequence[str]) -> bool:
    """Return whether a quarter of the texts are plainly in another language than English."""
    return bool(common_objection(list(map(language_of, texts)), english_objection, 0.25))


def english_objection(language: Language) -> str:
    """Return why a metric for English cannot score this language, or nothing."""
    if language in (Language.ENGLISH, Language.NO_LETTERS):
        return ""
    return (
        "It is made for English, and the text is in another language. Use BLEU, ROUGE or CIDEr, or a multilingual "
        "model where the metric takes one."
    )


def tokenizer_objection(tokenizer: str, language: Language) -> str:
    """Return why a tokenizer cannot find the words of this language, or nothing."""
    if language is Language.THAI and tokenizer in ("auto", "ptb", "none", "unicode", "chinese"):
        return (
            "The text is Thai, Lao, Khmer or Burmese without spaces, in which no built-in tokenizer finds the words. "
            "Pass a word segmenter as a function for tokenizer=."
        )
    if language is Language.CHINESE and tokenizer in ("ptb", "none", "unicode"):
        return (
            f"The text is Chinese or Japanese without spaces, and the tokenizer {tokenizer} takes a whole phrase for "
            "one word. Pass tokenizer='chinese' to score characters, or a word segmenter as a function."
        )
    if language is Language.SPACED_WITH_SIGNS and tokenizer == "ptb":
        return "The tokenizer ptb drops letters or vowel signs of the text's script. Pass tokenizer='unicode'."
    return ""


def common_objection(
    languages: Sequence[int], objection: Callable[[Language], str], share: float = _STRAY_SHARE
) -> str:
    """Return the most common objection, if there is one against more than this share of the languages."""
    found = {language: count for language, count in Counter(languages).items() if objection(Language(language))}
    if sum(found.values()) <= share * len(languages):
        return ""
    return objection(Language(max(sorted(found), key=found.__getitem__)))


def _clip_language(clip: ClipReferences) -> Language:
    found = [language for language in map(language_of, clip[:_REFERENCES_READ]) if language is not Language.NO_LETTERS]
    if 2 * found.count(Language.ENGLISH) >= len(found):
        return Language.ENGLISH
    return max(sorted(set(found) - {Language.ENGLISH}), key=found.count)


def _other_script(text: str) -> Language | None:
    latin, han = _LATIN.findall(text), _HAN_RUNS.findall(text)
    latin_letters, characters = sum(map(len, latin)), sum(map(len, han))
    others = sum(map(str.isalpha, text)) - latin_letters - characters
    # A name in Latin letters does not make a Chinese sentence English, nor a quoted sign an English one Chinese.
    is_quoted = characters < 2 * len(latin) and not _ENGLISH_WORDS.isdisjoint(map(str.lower, latin))
    if characters > others and characters >= len(latin) and not is_quoted:
        # Spaces around digits and Latin words are common in text that is not segmented.
        gaps = len(_GAP_IN_HAN.findall(text))
        return Language.SPACED if gaps and characters < _HAN_WORD * (gaps + 1) else Language.CHINESE
    if others <= latin_letters:
        return None
    thai = _THAI_LAO_MYANMAR_KHMER_RUNS.findall(text)
    if thai and sum(map(len, thai)) >= _THAI_WORD * len(thai):
        return Language.THAI
    return Language.SPACED_WITH_SIGNS if _letters(ptb_tokenize([text])[0]) < 0.9 * _letters(text) else Language.SPACED


def _letters(text: str) -> int:
    return sum(unicodedata.category(character)[0] in "LM" for character in text)
