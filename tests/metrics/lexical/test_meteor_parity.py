"""METEOR against the Meteor 1.5 jar."""

import random

import pytest
from pycocoevalcap.meteor.meteor import Meteor

from capmetrics_lightning import METEOR, ptb_tokenize
from tests.support import datasets
from tests.support.oracle_meteor import jar_scores, jar_statistics

# Few words, rich in stems, synonyms, paraphrases and equal hashes, so that matches compete.
WORDS = """
    a an the of in on to is are was be been being and there it 's n't man men guy person people woman lady child
    children kid kids dog dogs bike bikes bicycle car cars automobile ride rides riding rode run runs running ran
    talk talks talking speaks speaking about show shows shown showing big bigger large largest axes ax axis leaves
    leaf left better good well added ad evening even tv v8 c0 t-shirt u.s. est ing ed
""".split()  # noqa: SIM905
PHRASES = [
    "a lot of",
    "lots of",
    "many",
    "a number of",
    "in front of",
    "before",
    "a group of",
    "as well as",
    "is able to",
]
PIECES = [
    *"aAbsSvzZ059",
    *".....,,--''`‘’“”–—  \t",
    *'"!?:/&<>|_$×÷éßſİΣЖᴀ犬😀\u00a0\u2003\u2028\u202f\u3000\u200b\x85',
    *("Mr", "No", "pp", "vs", "e.g", "dog", "|||", " ", " ", " "),
]


@pytest.fixture(scope="module")
def jar(java):
    return Meteor()


def assert_like_the_jar(jar, candidates, references):
    ids = [f"{number:06}" for number in range(len(candidates))]
    report = METEOR(tokenizer="none", clean=False).evaluate(candidates, references, ids=ids)
    expected = jar_statistics(jar, candidates, references)
    rows = report.statistics["meteor"].rows
    wrong = [
        (candidate, group, rows[name], row)
        for name, candidate, group, row in zip(ids, candidates, references, expected, strict=True)
        if rows[name][:23] != row
    ]
    assert not wrong, f"{len(wrong)} differ, such as {min(wrong, key=lambda case: len(str(case)))}"
    corpus, samples = jar_scores(jar, expected)
    assert report.corpus["meteor"] == pytest.approx(corpus, abs=1e-15)
    assert [report.samples["meteor"][name] for name in ids] == pytest.approx(samples, abs=1e-15)


def sentence(rng, vocabulary, most):
    return " ".join(rng.choices(vocabulary, k=rng.randint(1, most)))


def fuzzed_words(rng, count):
    candidates, references = [], []
    for _ in range(count):
        vocabulary = rng.sample(WORDS + PHRASES, rng.choice([3, 8, 20, 60]))
        most = rng.choice([2, 6, 12, 12, 30])
        candidates.append(sentence(rng, vocabulary, most))
        references.append([sentence(rng, vocabulary, most) for _ in range(rng.randint(1, 5))])
    return candidates, references


def fuzzed_punctuation(rng, count):
    """A reference is its candidate with spaces added, so the statistics tell where the normaliser split."""
    pieces = [rng.choices(PIECES, k=rng.randint(0, 14)) for _ in range(count)]
    spaced = [["x " + "".join(piece + rng.choice(["", "", " "]) for piece in row)] for row in pieces]
    return ["".join(row) for row in pieces], spaced


@pytest.mark.parametrize("fuzz", [fuzzed_words, fuzzed_punctuation])
@pytest.mark.parametrize("count", [1000, pytest.param(12_000, marks=pytest.mark.slow)])
def test_fuzzed_text(jar, fuzz, count):
    assert_like_the_jar(jar, *fuzz(random.Random(count), count))


def test_long_and_degenerate_captions(jar):
    rng = random.Random(0)
    cases = [
        ("a " * 500, ["a man is riding a bike on a road", "a"]),
        ("a man is " * 170, ["there is a man and a guy"]),
        ("a dog", ["a " * 500]),
        ("a " * 70, ["a " * 70, "a " * 69]),
        ("a " * 70, ["a " * 65]),
        ("x" * 5000, ["x" * 5000 + " y"]),
        ("", ["", "a"]),
        *((" ".join(rng.choices(WORDS, k=size)), [sentence(rng, WORDS, 200)]) for size in (63, 64, 65, 128, 129, 600)),
    ]
    assert_like_the_jar(jar, *map(list, zip(*cases, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "load", [datasets.msrvtt_test, datasets.msvd_val, datasets.coco_sample, datasets.activitynet_paragraphs]
)
def test_every_item_of_a_data_set(jar, data, load):
    predictions, references = load(data)
    assert_like_the_jar(
        jar, ptb_tokenize(list(predictions.values())), [ptb_tokenize(references[clip]) for clip in predictions]
    )
