import json

import pytest

from capmetrics_lightning import CaptionWarning, HumanJudgments

REFERENCES = {"7": ["a dog runs"]}


@pytest.fixture
def load(tmp_path):
    def load_content(content, references=None, **options):
        (tmp_path / "judged").write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return HumanJudgments.load(tmp_path / "judged", references, **options)

    return load_content


def rated(judgments):
    return [(one.clip, one.caption, one.references, one.system, one.ratings) for one in judgments.rated]


def pairs(judgments):
    return [tuple(vars(pair).values()) for pair in judgments.preferences]


def test_flickr8k(load):
    judged = [{"caption": caption, "rating": rating} for caption, rating in (("a", 1.0), ("b", 4.0), ("a", 2.0))]
    judgments = load({"pic": {"human_judgement": judged, "ground_truth": ["r", "s"]}})
    assert rated(judgments) == [
        ("pic", "a", ("r", "s"), None, [(None, 1), (None, 2)]),
        ("pic", "b", ("r", "s"), None, [(None, 4)]),
    ]
    assert judgments.raters == "pooled"


@pytest.mark.parametrize(("scores", "references"), [("[[5.0, 4.0], [1.0, 2.0]]", [["r"]]), ([[5, 4], [1, 2]], ["r"])])
def test_vatex_eval_keeps_apart_systems_that_wrote_one_caption(load, scores, references):
    judgments = load({"clip": {"cands": ["a", "a"], "scores": scores, "refs": references}})
    assert rated(judgments) == [
        ("clip", "a", ("r",), "1", [("1", 5), ("2", 4)]),
        ("clip", "a", ("r",), "2", [("1", 1), ("2", 2)]),
    ]
    assert judgments.raters == "each"


def test_pascal_50s(load):
    pair = {"image": "folder/pic.jpg", "captions": ["a", "b"], "references": ["r"]}
    judgments = load({"HC": [{**pair, "label": 0}], "MM": [{**pair, "label": 1}]})
    assert pairs(judgments) == [("pic", "a", "b", ("r",), "HC"), ("pic", "b", "a", ("r",), "MM")]


@pytest.mark.parametrize(
    ("content", "raters"),
    [
        ('video_id,caption,rater,rating\n7,"a, b",kim,3.5\n7.0,"a, b",ana,4\n', ["kim", "ana"]),
        ("Study\n\nID;Caption;Rating 1;Rating 2\n7;a, b;3,5;4\n;;;\n", ["Rating 1", "Rating 2"]),
        ("id\tcaption\tscore\n7\ta, b\t3.5\n7\ta, b\t4\n", [None, None]),
        ('{"id": 7, "caption": "a, b", "rating": 3.5}\n{"id": "7", "caption": "a, b", "rating": "4"}', [None, None]),
        ('{"id": 7, "caption": "a, b", "ratings": [3.5, 4]}', ["1", "2"]),
        ([{"id": 7, "prediction": "a, b", "ratings": [3.5, 4], "score": 0.1}], ["1", "2"]),
    ],
)
def test_own_ratings(load, content, raters):
    ratings = list(zip(raters, [3.5, 4], strict=True))
    assert rated(load(content, REFERENCES)) == [("7", "a, b", ("a dog runs",), None, ratings)]


def test_own_pairs_with_their_references(load):
    assert pairs(load("id,worse,better,ref10,ref2\n7,a,b,s,r\n8,c,d,t,\n")) == [
        ("7", "b", "a", ("r", "s"), None),
        ("8", "d", "c", ("t",), None),
    ]


def test_named_fields(load):
    judgments = load("nr,said,fluency,rating\n7,a,2,5\n", id_field="nr", caption_field="said", rating_field="fluency")
    assert rated(judgments) == [("7", "a", (), None, [(None, 2)])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,caption,rating\n7,a,\n7,b,2\n", "1 ratings are blank and are left out: 'line 2'"),
        ("id,caption,rating,reference\n7,a,1,r\n7,a,2,s\n", "count as separate captions"),
    ],
)
def test_doubts_get_a_warning(load, content, message):
    with pytest.warns(CaptionWarning, match=message):
        load(content)


def test_ratings_of_one_caption_come_together_whatever_its_blanks_and_the_order_of_its_references(load):
    judgments = load("id,caption,rating,ref1,ref2\n7,a b,1,r,s\n7,a\xa0b,2,s,r\n")
    assert rated(judgments) == [("7", "a b", ("r", "s"), None, [(None, 1), (None, 2)])]


@pytest.mark.parametrize(
    "content", ["id,caption,rating,references\n7,a,1,r|s\n", [{"id": 7, "caption": "a", "rating": 1, "refs": "r\ns"}]]
)
def test_joined_references_are_split(load, content):
    with pytest.warns(CaptionWarning, match="were split"):
        assert load(content).rated[0].references == ("r", "s")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("7,a,3\n", "nor a table with a known header"),
        ("id,caption,rating\n", "no ratings"),
        ("id,caption,rating\n7,a,good\n", "line 2, a rating is 'good'"),
        ("id,caption,rating\n7,a,3,5\n", "Line 2 has 4 cells"),
        ("id,caption,rating\n7,,3\n", "line 2, the caption is blank"),
        ("id,caption,rating\n8,a,3\n", "line 2, the id '8' has no references"),
        ("id,caption,rating,rating\n7,a,3,4\n", "have one name"),
        ("id,caption,rating,rating1\n7,a,3,4\n", "unclear which field holds the rating"),
        ("id,caption1,caption2,rating\n7,a,b,1\n", "several captions"),
        ("id,caption,rating,rater\n7,a,3,kim\n7,a,4,kim\n", "line 3, rater 'kim' rates.*a second time"),
        ("id,caption,rating,system\n7,a,3,x\n7,b,4,\n", "line 3, the system is None"),
        ([{"id": 7, "caption": "a", "rating": True}], "item 1, a rating is True"),
        ([{"id": 7, "caption": "a", "rating": 1}, {"id": 7, "caption": "b", "score": 1}], "item 2, there is 'score'"),
        ("id,caption,rating,system\n7,a,1,Ours\n7,b,2,ours\n", "'Ours' and 'ours' may be one system"),
        ("id,caption,rating,rater\n7,a,1,Zoë\n7,a,2,Zoe\u0308\n", "rater 'Zoë' rates.*a second time"),
        ("id,worse\n7,a\n", "line 2, a pair needs both"),
        ({"7": ["a dog"]}, "not Flickr8k-Expert"),
        ({"7": {"human_judgement": [{"caption": "a"}], "ground_truth": []}}, "judgment 1 of image '7'.*'rating'"),
        ({"7": {"cands": ["a", "b"], "scores": "[[1]]", "refs": []}}, "video '7', 'scores' must hold"),
        ({"HC": [{"image": "7", "captions": ["a", "b"], "label": 2, "references": []}]}, "pair 1 of 'HC'.*0 or 1"),
    ],
)
def test_bad_files_are_named(load, content, message):
    with pytest.raises(ValueError, match=f"judged: .*{message}"):
        load(content, REFERENCES)


def test_activitynet_fact_loses_its_marks_and_keeps_its_sentences_apart(load):
    judgments = load(
        {"7": {"MART": {"paragraph_score": 3, "sentences": ["a [cat] runs into", "it sits ."]}}}, REFERENCES
    )
    assert rated(judgments) == [("7", "a cat runs into . it sits .", ("a dog runs",), "MART", [(None, 3)])]
    with pytest.raises(ValueError, match=r"paragraph 'MART' of video '7'.*list of strings"):
        load({"7": {"MART": {"paragraph_score": 3, "sentences": [1]}}})


def test_hat_rates_a_hallucination_0(load):
    items = [
        {"image_path": "val/pic.jpg", "caption": caption, "contains_hallucination": is_wrong, "references": ["r"]}
        for caption, is_wrong in (("a", True), ("b", False))
    ]
    assert rated(load(items)) == [("pic", "a", ("r",), None, [(None, 0)]), ("pic", "b", ("r",), None, [(None, 1)])]


def test_d_foil_keeps_the_rows_that_were_corrected(load):
    items = [
        {"image_id": "1", "caption": "r", "hall_caption": "bad", "human_corrected_hall_caption": text, "fixed": fixed}
        for text, fixed in (("other", "false"), ("good", "true"), ("bad", "true"))
    ]
    assert pairs(load(items)) == [("1", "good", "bad", ("r",), None)]


def test_the_sizes_of_the_sets_of_hallucinations(data):
    hat = HumanJudgments.load(data / "hallucination/hat-trainval.json")
    ratings = [rating for entry in hat.rated for _, rating in entry.ratings]
    assert (len(ratings), ratings.count(0)) == (400, 135)
    assert len(HumanJudgments.load(data / "hallucination/DiscourseFOIL-200.json").preferences) == 199
    assert len(HumanJudgments.load(data / "human/factvc/activitynet_factuality_annotation.json").rated) == 1200
