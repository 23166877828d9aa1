import pytest
from snowballstemmer.english_stemmer import EnglishStemmer

from capmetrics_lightning.text.lexicon.meteor import files
from capmetrics_lightning.text.lexicon.stems import snowball_stems


@pytest.mark.parametrize("step", [30, pytest.param(1, marks=pytest.mark.slow)])
def test_the_shortcut_skips_no_word_that_snowball_changes(step):
    words = [word for word in files.find(files.SYNSETS).lines()[:: 2 * step] if "_" not in word]
    words += ["'til", "dogs'", "dog's'", "yacht", ""]
    assert snowball_stems(words) == EnglishStemmer().stemWords(words)
