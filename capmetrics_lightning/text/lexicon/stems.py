"""English stems."""

from collections.abc import Iterable

# Every suffix that Snowball removes ends in one of these. The stemmer is slow, and many words need not meet it.
_SNOWBALL_ENDINGS = ("s", "e", "y", "i", "ed", "ing", "al", "ful", "ll", "er", "ator", "ion", "ism", "ic", "ant", "ent")


def snowball_stems(words: Iterable[str]) -> list[str]:
    """Return the stems of lower-case words by Snowball English as it was before version 3, which Meteor 1.5 has.

    >>> snowball_stems(["riding", "added", "university"])
    ['ride', 'ad', 'univers']
    """
    # snowballstemmer.stemmer() would hand over to PyStemmer, of whatever version, wherever that is installed.
    from snowballstemmer.english_stemmer import EnglishStemmer

    stemmer = EnglishStemmer()
    return [stemmer.stemWord(word) if word.endswith(_SNOWBALL_ENDINGS) or "'" in word else word for word in words]


def require_old_snowball() -> None:
    """Raise if the installed stemmer would change METEOR. pip lets another package upgrade it despite our pin."""
    if snowball_stems(["added", "evening", "university"]) != ["ad", "even", "univers"]:
        raise ImportError(
            "The installed snowballstemmer stems some words differently from Meteor 1.5. "
            "Run `pip install 'snowballstemmer>=2.2,<3'`."
        )


def porter_stems(words: Iterable[str]) -> list[str]:
    """Return the stems by Porter (1980). As in Porter's own programs, words of one or two letters stay as they are.

    >>> porter_stems(["ponies", "generalization", "as"])
    ['poni', 'gener', 'as']
    """
    from snowballstemmer.porter_stemmer import PorterStemmer

    stemmer = PorterStemmer()
    return [stemmer.stemWord(word) if len(word) > 2 else word for word in words]
