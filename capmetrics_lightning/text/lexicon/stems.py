"""English stems.

METEOR 1.5 has the Snowball English stemmer as it was before version 3, which stems some words differently. It is
written out here, since the package of that version cannot be pinned against other installs, and is five times slower.
"""

import re
from collections.abc import Iterable

_WHOLE_WORDS = {
    **{"skis": "ski", "skies": "sky", "dying": "die", "lying": "lie", "tying": "tie", "idly": "idl"},
    **{"gently": "gentl", "ugly": "ugli", "early": "earli", "only": "onli", "singly": "singl"},
    **{word: word for word in ("sky", "news", "howe", "atlas", "cosmos", "bias", "andes")},
}
_FINAL_WITHOUT_PLURAL = ("inning", "outing", "canning", "herring", "earring", "proceed", "exceed", "succeed")
_STEP_2 = {
    **{"tional": "tion", "enci": "ence", "anci": "ance", "abli": "able", "entli": "ent", "izer": "ize"},
    **{"ization": "ize", "ational": "ate", "ation": "ate", "ator": "ate", "alism": "al", "aliti": "al", "alli": "al"},
    **{"fulness": "ful", "ousli": "ous", "ousness": "ous", "iveness": "ive", "iviti": "ive", "biliti": "ble"},
    **{"bli": "ble", "fulli": "ful", "lessli": "less", "ogi": "og", "li": ""},
}
_STEP_3 = {"tional": "tion", "ational": "ate", "alize": "al", "icate": "ic", "iciti": "ic", "ical": "ic"}
_STEP_3 |= {"ful": "", "ness": "", "ative": ""}
_STEP_4 = dict.fromkeys(("al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent"), "")
_STEP_4 |= dict.fromkeys(("ism", "ate", "iti", "ous", "ive", "ize", "ion"), "")
# These suffixes go only after one of these letters.
_AFTER = {"ogi": "l", "li": "cdeghkmnrt", "ion": "st"}
_STEPS = [(re.compile(f"(?:{'|'.join(step)})\\Z"), step) for step in (_STEP_2, _STEP_3, _STEP_4)]

# A y that is a consonant is written Y meanwhile.
_CONSONANT_Y = re.compile(r"(\A|[aeiouy])y")
_VOWEL = re.compile("[aeiouy]")
_REGION = re.compile(r"\A(?:gener|commun|arsen)|[aeiouy][^aeiouy]|\Z")
_SHORT_SYLLABLE = re.compile(r"(?:[^aeiouy][aeiouy][^aeiouywxY]|\A[aeiouy][^aeiouy])\Z")
_POSSESSIVE = re.compile(r"'(?:s'|s)?\Z")
_PARTICIPLE = re.compile(r"(?:eed|ed|ing)(?:ly)?\Z")


def snowball_stem(word: str) -> str:
    """Return the stem of a lower-case word.

    >>> list(map(snowball_stem, ["riding", "added", "university"]))
    ['ride', 'ad', 'univers']
    """
    if len(word) < 3 or word in _WHOLE_WORDS:
        return _WHOLE_WORDS.get(word, word)
    word = _CONSONANT_Y.sub(r"\1Y", word.removeprefix("'"))
    first = next(_REGION.finditer(word)).end()
    second = next(_REGION.finditer(word, first)).end()
    word = _without_plural(_POSSESSIVE.sub("", word))
    if word in _FINAL_WITHOUT_PLURAL:
        return word
    word = _without_participle(word, first)
    if len(word) > 2 and word[-1] in "yY" and not _VOWEL.match(word[-2]):
        word = word[:-1] + "i"
    for suffixes, replacements in _STEPS:
        if found := suffixes.search(word):
            start, suffix = found.start(), found[0]
            region = second if replacements is _STEP_4 or suffix == "ative" else first
            if start >= region and word[start - 1] in _AFTER.get(suffix, word):
                word = word[:start] + replacements[suffix]
    last = len(word) - 1
    drops_e = word.endswith("e") and (last >= second or (last >= first and not _SHORT_SYLLABLE.search(word[:-1])))
    return (word[:-1] if drops_e or (word.endswith("ll") and last >= second) else word).replace("Y", "y")


def _without_plural(word: str) -> str:
    if word.endswith("sses"):
        return word[:-2]
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-1]
    return word[:-1] if word.endswith("s") and not word.endswith(("us", "ss")) and _VOWEL.search(word[:-2]) else word


def _without_participle(word: str, region: int) -> str:
    if not (found := _PARTICIPLE.search(word)):
        return word
    stem = word[: found.start()]
    if found[0].startswith("eed"):
        return f"{stem}ee" if len(stem) >= region else word
    if not _VOWEL.search(stem):
        return word
    if stem[-1] in "bdfgmnprt" and stem.endswith(2 * stem[-1]):
        return stem[:-1]
    takes_e = stem.endswith(("at", "bl", "iz")) or (len(stem) == region and _SHORT_SYLLABLE.search(stem))
    return f"{stem}e" if takes_e else stem


def porter_stems(words: Iterable[str]) -> list[str]:
    """Return the stems by Porter (1980). As in Porter's own programs, words of one or two letters stay as they are.

    >>> porter_stems(["ponies", "generalization", "as"])
    ['poni', 'gener', 'as']
    """
    from snowballstemmer.porter_stemmer import PorterStemmer

    stemmer = PorterStemmer()
    return [stemmer.stemWord(word) if len(word) > 2 else word for word in words]
