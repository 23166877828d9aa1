import pytest

from capmetrics_lightning.text.parsing.claims.clauses import emptied_if_vague, listed_shares, read_clauses
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL, installed_version
from tests.support.spacy_models import require_pipeline


def read(text):
    require_pipeline()
    return list(read_clauses(text, DEFAULT_MODEL, installed_version(DEFAULT_MODEL)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A man opens a door and takes a hat.", ["A man opens a door.", "A man takes a hat."]),
        (
            "The girl sings, holding a pen. Then she doesn't move.",
            ["The girl sings.", "The girl is holding a pen.", "She doesn't move."],
        ),
        ("1. A dog barks.\n2. <b>The cat</b> sleeps.", ["A dog barks.", "The cat sleeps."]),
        ("Perhaps a dog may be holding a bone or a stick.", ["A dog is holding a bone and a stick."]),
        ("A moment later, the cat sits. In a garden, it eats.", ["The cat sits.", "In a garden, it eats."]),
        ("Towards the end of the video, she serves a boy.", ["She serves a boy."]),
        (" ... <pad>", []),
    ],
)
def test_clauses_are_plain_assertions(text, expected):
    assert [clause.sentence for clause in read(text)] == expected


def test_a_clause_keeps_its_wording_and_knows_of_its_hedge():
    found = [(clause.written, clause.is_hedged) for clause in read("A  Dog barks.\nMaybe it's hungry.")]
    assert found == [("A Dog barks", False), ("Maybe it's hungry", True)]


def test_a_text_without_full_stops_is_cut_and_loses_no_word():
    text = " ".join(f"w{number}" for number in range(200))
    clauses = read(text)
    assert " ".join(clause.written for clause in clauses) == text
    assert max(len(clause.written.split()) for clause in clauses) <= 30


def test_lists_of_keywords_are_found_across_commas_and_full_stops():
    assert set(listed_shares(read("Boy ball glove. Hat, shoe and sock. Field mound dirt. Throw bounce fall."))) == {1}
    assert set(listed_shares(read("A tall young blonde woman holds apples, pears, plums and grapes."))) == {0}
    assert set(listed_shares(read("Two old wooden boats carry fresh fish."))) == {0}
    assert set(listed_shares(read("Four boys sitting near two parked cars, one blue and one white, outside."))) == {0}


def test_vague_clauses_say_nothing_unless_the_references_speak_so():
    caption = read("A man is doing something. The camera moves around. A man rides a horse.")

    def says_something(reference):
        return [bool(clause.content) for clause in emptied_if_vague(caption, read(reference))]

    assert says_something("A man rides.") == [False, False, True]
    assert says_something("The camera moves around a man.") == [False, True, True]
