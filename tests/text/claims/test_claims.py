import pytest

from capmetrics_lightning.text.parsing.claims.checking import Evidence
from capmetrics_lightning.text.parsing.claims.statement import read_statements
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL, installed_version
from tests.support.spacy_models import require_pipeline

COSINES = {frozenset(("dog", "puppy")): 0.8, frozenset(("chase", "follow")): 0.6}


def read(*texts):
    require_pipeline()
    return read_statements(texts, DEFAULT_MODEL, installed_version(DEFAULT_MODEL))


def check(caption, *references):
    evidence = Evidence(read(*references), lambda *terms: COSINES.get(frozenset(terms), 0.1))
    return evidence.check_claims(*read(caption))


def contradictions(caption, *references):
    return [f"{claim} by {other}" for claim, other in check(caption, *references).contradicted]


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a woman is riding a brown horse", "(woman) (woman, ride, horse) (horse) (horse, brown)"),
        ("a horse is ridden by a woman", "(horse) (woman, ride, horse) (woman)"),
        ("a woman who is riding a horse", "(woman) (woman, ride, horse) (horse)"),
        ("two dogs are not running", "(dog) (dog, two) (dog, not run)"),
        ("a group of people are sitting on a bench", "(people) (people, sit on, bench) (bench)"),
        ("the car is red", "(car) (car, red)"),
        ("a man without a hat", "(man) (hat, not)"),
        ("", ""),
    ],
)
def test_claims(caption, expected):
    assert " ".join(map(str, read(caption)[0].claims)) == expected


@pytest.mark.parametrize(
    ("caption", "reference", "expected"),
    [
        ("a dog is following a boy", "a boy is chasing a puppy", "(dog, follow, boy) by (boy, chase, puppy)"),
        ("a boy is chased by a dog", "a boy is chasing a dog", "(dog, chase, boy) by (boy, chase, dog)"),
        ("a man in a red shirt", "a guy in a blue shirt", "(shirt, red) by (shirt, blue)"),
        ("three dogs are running", "2 dogs are running", "(dog, three) by (dog, 2)"),
        ("a man is not singing", "a person is singing", "(man, not sing) by (person, sing)"),
        ("a boy is pushing a girl", "a girl is pushing a boy", "(boy, push, girl) by (girl, push, boy)"),
        ("a man is singing", "a man is not singing", "(man, sing) by (man, not sing)"),
    ],
)
def test_a_contradiction_names_the_claim_against_it(caption, reference, expected):
    assert contradictions(caption, reference) == [expected]


@pytest.mark.parametrize(
    ("caption", "references"),
    [
        ("a dog is chased by a boy", ["a boy is chasing a dog"]),
        ("a child is pushing a girl", ["a boy is pushing a child"]),
        ("a woman is hugging a man", ["a man is hugging a woman"]),
        ("a horse is carrying a man", ["a man is riding a horse"]),
        ("a dog is chasing a boy", ["a boy is chasing a dog", "a dog is chasing a boy"]),
        ("a man in a grey shirt", ["a man in a silver shirt"]),
        ("a man in a red shirt", ["a man in a blue shirt", "a man dressed in red"]),
        ("a man in a red shirt", ["a man in a blue car"]),
        ("two dogs are running", ["2 dogs are running"]),
        ("a woman is not singing", ["a man is singing"]),
    ],
)
def test_what_may_be_true_is_not_contradicted(caption, references):
    assert contradictions(caption, *references) == []


def test_supported_unsupported_and_omitted():
    references = [
        "a puppy is eating a bone",
        "a dog is eating in a garden",
        "a dog is sleeping on a bone",
        "a dog eats",
    ]
    verdicts = check("a small dog is sleeping", *references)
    assert list(map(str, verdicts.supported)) == ["(dog)", "(dog, sleep)"]
    assert list(map(str, verdicts.unsupported)) == ["(dog, small)"]
    # Three of four say "eat", and only half say "bone".
    assert [claim.predicate for claim in verdicts.omitted] == ["eat"]


@pytest.mark.parametrize(
    ("caption", "repeated"),
    [
        ("a man and a man are talking", ""),
        ("a man is is talking", "is"),
        ("a man is talking and a man is talking", "a man is talking"),
        ("a dog with one dog near the dog", "dog"),
    ],
)
def test_repeated_words(caption, repeated):
    assert " ".join(read(caption)[0].repeated) == repeated


@pytest.mark.parametrize(
    ("caption", "suspect"),
    [
        ("a man walks in and sits down", []),
        ("a man is running with a", [("a", "(end)")]),
        ("of man a the runs", [("(start)", "of"), ("a", "the")]),
        ("man guitar stage music", [("guitar", "stage"), ("stage", "music")]),
    ],
)
def test_suspect_joints(caption, suspect):
    assert list(read(caption)[0].suspect[: len(suspect) or None]) == suspect
