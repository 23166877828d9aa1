import random

import pytest
from snowballstemmer.english_stemmer import EnglishStemmer

from capmetrics_lightning.text.lexicon.meteor import files
from capmetrics_lightning.text.lexicon.stems import snowball_stem

PIECES = [
    *"aeiouyyybdlstwx'é-",
    *[
        "ing",
        "ed",
        "eed",
        "ly",
        "ies",
        "sses",
        "gener",
        "arsen",
        "'s",
        "at",
        "bl",
        "iz",
        "ll",
        "inning",
        "ion",
        "ogi",
        "li",
        "ative",
    ],
]


@pytest.mark.parametrize("step", [30, pytest.param(1, marks=pytest.mark.slow)])
def test_stems_equal_those_of_snowball_2(step):
    words, chance = files.find(files.SYNSETS).lines()[:: 2 * step], random.Random(0)
    words += ["'til", "dogs'", "dog's'", "yacht", "", "skies", "news", "herrings"]
    words += ["".join(chance.choices(PIECES, k=chance.randint(1, 6))) for _ in range(300_000 // step)]
    assert list(map(snowball_stem, words)) == EnglishStemmer().stemWords(words)
