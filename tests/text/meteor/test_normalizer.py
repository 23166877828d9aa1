import pytest

from capmetrics_lightning.text.lexicon.meteor import files
from capmetrics_lightning.text.lexicon.meteor.normalizer import Normalizer


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("man 's", "man ' s"),
        ("n't", "n 't"),
        ("t-shirt", "t shirt"),
        ("a-b-c", "a b-c"),
        ("u.s. flag st. mark st.", "us flag st. mark st ."),
        ("10:30", "10 : 30"),
        ("<unk>", "< unk >"),
        ("-lrb-", "-lrb-"),
        ("1,000 a,b", "1,000 a , b"),
        ("wait... Now", "wait ... now"),
        ("Dr. Who dr. Who", "dr. who dr . who"),
        ("pp. 5 pp. X", "pp. 5 pp . x"),
        ("3\u00a01/2", "3 1 / 2"),
        ("", ""),
    ],
)
def test_examples(text, expected):
    assert Normalizer(files.find(files.PREFIXES).lines())(text) == expected.split()
