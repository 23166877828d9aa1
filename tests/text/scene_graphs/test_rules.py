"""Expected tuples follow SPICE's published rules, on sentences that spaCy parses correctly."""

import pytest

from capmetrics_lightning.text.parsing.scene_graphs.parsers import SpacyParser
from capmetrics_lightning.text.parsing.scene_graphs.rules import scene_tuples
from tests.support.spacy_models import require_pipeline

# A sentence, its objects, and its attributes and relations.
CASES = [
    ("a woman is riding a horse", "woman horse", "woman,ride,horse"),
    ("a boy kicking a ball", "boy ball", "boy,kick,ball"),
    ("the cat sleeps on a sofa", "cat sofa", "cat,sleep on,sofa"),
    ("a girl picks up a stone", "girl stone", "girl,pick up,stone"),
    ("the dog is barking loudly", "dog", "dog,bark"),
    ("the door is green", "door", "door,green"),
    ("the cup is on the shelf", "cup shelf", "cup,be on,shelf"),
    ("a red and white boat", "boat", "boat,red;boat,white"),
    ("a bowl of soup", "bowl soup", "bowl,of,soup"),
    ("the farmer 's hat", "farmer hat", "farmer,have,hat"),
    ("the ball is thrown by a child", "ball child", "child,throw,ball"),
    ("three goats", "goat", "goat,three"),
    ("a couple of dogs are chasing a fox", "dog fox", "dog,a;dog,chase,fox"),
    ("a group of dogs", "group dog", "group,of,dog"),
    ("a tennis racket", "racket", "racket,tennis"),
    ("a man washes his car", "man car", "man,wash,car;man,have,car"),
    ("a man and a woman eat rice", "man woman rice", "man,eat,rice;woman,eat,rice"),
    ("a lamp next to a bed", "lamp bed", "lamp,next to,bed"),
    ("a bird sits on top of a roof", "bird top roof", "bird,sit on top of,roof"),
    ("a monkey is swinging a stick", "monkey stick", "monkey,swing,stick"),
    ("a cow standing in a barn", "standing barn", "standing,cow;standing,in,barn"),
    ("a cow is standing in a barn", "cow barn", "cow,stand in,barn"),
    ("", "", ""),
]


@pytest.mark.parametrize(("sentence", "objects", "others"), CASES)
def test_tuples(sentence, objects, others):
    require_pipeline()
    expected = {(name,) for name in objects.split()} | {tuple(part.split(",")) for part in others.split(";") if part}
    assert set(SpacyParser("en_core_web_sm")([sentence])[0]) == expected


def test_a_participle_that_was_taken_for_a_noun_is_a_verb_again():
    tokens = [
        ("goat", "goat", "NN", "compound", 1),
        ("grazing", "grazing", "NN", "ROOT", 1),
        ("on", "on", "IN", "prep", 1),
        ("hay", "hay", "NN", "pobj", 2),
    ]
    assert scene_tuples(tokens) == [("goat", "graze on", "hay"), ("goat",), ("hay",)]


def test_a_chain_deeper_than_the_recursion_limit():
    tokens = [("cat", "cat", "NN", "conj" if position else "ROOT", max(position - 1, 0)) for position in range(1100)]
    assert scene_tuples([*tokens, ("sleep", "sleep", "VBP", "acl", 0)]) == [("cat",)]
