import pytest

from capmetrics_lightning import InputWarning, References, load_predictions

pytestmark = pytest.mark.filterwarnings("error")

TWO = ("A dog runs.", "2 puppies play")


@pytest.mark.parametrize(
    ("field", "separator"),
    [
        *(("caption", separator) for separator in ("&&", " && ", "|", " | ", " ||| ", ";")),
        *(("references", separator) for separator in ("\n", "\n\n", "; ")),
        ("gt_captions", "\n"),
    ],
)
def test_joined_references_are_split(field, separator):
    with pytest.warns(InputWarning, match="1 texts hold several references and were split"):
        assert References.load([{"id": 7, field: separator.join(TWO)}])["7"] == TWO


def test_a_plural_name_tells_where_few_clips_have_several():
    rows = [{"id": name, "references": text} for name, text in enumerate(["rain", "snow", "|".join(TWO) + "|"])]
    with pytest.warns(InputWarning, match="were split"):
        assert list(References.load(rows).values()) == [("rain",), ("snow",), TWO]


@pytest.mark.parametrize(
    ("field", "texts"),
    [
        ("caption", ["a sign says IN | OUT", "rain", "snow"]),
        ("caption", ["He sits; then he stands."]),
        ("caption", ["Tom &amp;Jerry", "it&#39;s raining"]),
        ("caption", ["一个人坐下;然后站起来"]),
        ("references", ["a dog runs<|im_end|>"]),
        ("references", ["A slide shows:\n| year | sales |\n|---|---|\n| 2020 | 3 |"]),
        ("captions", ["A dog runs. It is brown.\n\nIt sleeps. The sun sets."]),
        ("descriptions", ["A dog runs. It stops; it barks. It sleeps."]),
    ],
)
def test_punctuation_joins_nothing(field, texts):
    rows = [{"id": name, field: text} for name, text in enumerate(texts)]
    assert list(References.load(rows).values()) == [(text,) for text in texts]


@pytest.mark.parametrize("field", ["caption", "sentences", "labels"])
def test_lines_may_be_one_paragraph(field):
    with pytest.warns(InputWarning, match="name the field 'references'"):
        assert References.load([{"id": 7, field: "\n".join(TWO)}])["7"] == ("\n".join(TWO),)


def test_predictions_and_the_items_of_lists_stay_whole(write):
    with pytest.warns(InputWarning, match="each is read as one"):
        assert load_predictions(write({"7": "a | b"})) == {"7": "a | b"}
    with pytest.warns(InputWarning, match="each is read as one"):
        assert References.load(write({"7": ["a | b"]}))["7"] == ("a | b",)
