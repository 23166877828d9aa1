import pytest

from capmetrics_lightning.text.statements import (
    copied_share,
    listed_shares,
    looped_share,
    reports_speech,
    runs_of,
    split_statements,
    words_of,
)


@pytest.mark.parametrize(
    "parts",
    [
        ["A man slices a potato.", "He smiles at us."],
        ["A man slices a potato", "while a woman talks about taxes."],
        ["A man slices a potato", "and explains how to hold the knife"],
        ["A man slices a potato", "as the narrator describes the dish"],
        ["A man and a woman talk for a while in a kitchen"],
        ["He talks for a while"],
        ["Ein Mann schneidet Brot.", "Er spricht über Steuern."],
        ["一个男人在切土豆。", "他在讲天气。"],
    ],
)
def test_sentences_and_clauses_are_statements(parts):
    assert split_statements(("" if "。" in parts[0] else " ").join(parts)) == parts


def test_a_text_without_words_has_none_and_one_without_full_stops_is_cut():
    assert [split_statements(text) for text in ("", " ... ", "<pad> <pad>")] == [[]] * 3
    assert [len(part.split()) for part in split_statements("word " * 90)] == [30] * 3


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("potato, knife, cutting board, hand", 1),
        ("potato, knife, board", 1),
        ("potato knife board hand kitchen", 1),
        ("a man and a knife and a potato and a board", 1),
        ("A man. A knife. A potato. A board. A bowl.", 1),
        ("- potato\n- knife\n- board\n- hand", 1),
        ("Kartoffel, Messer, Brett, Hand", 1),
        ("土豆、刀、砧板、手", 1),
        ("A man slices a potato, smiles, and waves.", 0),
        ("A man and a woman and a dog are on a beach", 0),
        ("A table with pizza, salad, bread and wine", 0),
        ("A dog runs. A cat sleeps. A bird sings. A man waves.", 0),
        ("A man enters, sits down, eats, and leaves.", 0),
        ("man slicing potato", 0),
        ("young man slicing potatoes using sharp knife", 0),
        ("Mies leikkaa perunaa terävällä veitsellä keittiössä", 0),
    ],
)
def test_lists_are_told_from_prose(text, share):
    assert set(listed_shares(split_statements(text))) == {share}


def test_copies_and_loops_are_counted_in_runs_of_three_words():
    spoken = set(runs_of(words_of("Now slice the potato very thinly.")))
    assert copied_share(words_of("He will SLICE the potato, very slowly indeed"), spoken) == 4 / 8
    assert copied_share(words_of("a man cuts the potato"), spoken) == 0
    assert looped_share(words_of("a man a man a man")) == 2 / 4


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("A man talks about cars", True),
        ('She says: "hello"', True),
        ("A man talks on the phone", False),
        ("a red speaker that glows", False),
        ("He says to keep the slices thin", True),
        ("A woman explains the rules", True),
        ('She asks: "Who is there?"', True),
        ("A man talks about golf", True),
        ("A man talks to the camera", False),
        ("A girl says something to her dog", False),
        ('The text on the screen says "Subscribe"', False),
        ("He holds a sign saying stop and explains why", True),
    ],
)
def test_a_report_of_speech_tells_what_a_voice_says(statement, expected):
    assert reports_speech(statement) == expected
