import re

import pytest

from capmetrics_lightning import InputWarning, References, load_predictions
from capmetrics_lightning.data.formats.loading import read_labels
from tests.data.formats.layouts import CAPTIONS, LAYOUTS

pytestmark = pytest.mark.filterwarnings("error")

SPLITS = "id,split,caption\n1,train,a\n2,restval,b\n3,validate,c\n4,Test,d\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_references(write, layout):
    assert dict(References.load(write(LAYOUTS[layout]))) == CAPTIONS


@pytest.mark.parametrize(
    "content",
    [
        {"7": "a dog"},
        {"7": ["a dog"]},
        [{"image_id": 7, "caption": "a dog"}],
        {"id": 7, "caption": "the truth", "prediction": "a dog", "timestamp": "2020-01-01"},
        {"predictions": {"7": "a dog"}, "references": {"7": ["the truth"]}},
        "model\t7\ta dog\n",
        "id,reference,caption\n7,the truth,a dog",
    ],
)
def test_predictions(write, content):
    assert load_predictions(write(content)) == {"7": "a dog"}


def test_fields_can_be_named(write):
    assert References.load(write(LAYOUTS["vatex"]), caption_field="chCap")["7"] == ("一只狗",)
    assert list(References.load(write(LAYOUTS["coco"]), id_field="file_name")) == ["a.jpg", "b.jpg"]
    assert list(References.load(write(LAYOUTS["karpathy"]), id_field="filename")) == ["7.jpg", "8.jpg"]
    table = write("nr,caption,Ours\n7,the truth,a dog\n")
    assert load_predictions(table, id_field="nr", caption_field="ours") == {"7": "a dog"}


def test_labels(write):
    assert read_labels(write(LAYOUTS["msr-vtt"])) == {"7": "7", "8": "8"}
    assert read_labels(write("id,caption,scene\n7,a,park\n7,b,park\n"), "scene") == {"7": "park"}
    with pytest.raises(ValueError, match=r"line 3.*second label"):
        read_labels(write("id,group\n7,a\n7,b\n"))


def test_msvd_joins_the_times_to_the_id_and_keeps_english(write):
    table = (
        "VideoID,Start,End,Language,Description\n-a,5,15,English,a dog\n-a,5,15,German,ein Hund\n-a,20,30,English,cats"
    )
    with pytest.warns(UserWarning, match="1 captions are marked as not English.*line 3"):
        assert dict(References.load(write(table))) == {"-a_5_15": ("a dog",), "-a_20_30": ("cats",)}


def test_a_semicolon_within_a_charades_description_stays(write):
    table = "id,script,descriptions\nA,x,He sits; then he stands.;a man sits\n"
    assert References.load(write(table))["A"] == ("He sits; then he stands.", "a man sits")


def test_quote_marks_in_unquoted_tab_separated_text_are_text(write):
    assert load_predictions(write('1\t"Stop, it says\n2\tthe sign says go"\n')) == {
        "1": '"Stop, it says',
        "2": 'the sign says go"',
    }


def test_flickr_caption_numbers_are_no_part_of_the_id(write):
    assert dict(References.load(write("1.jpg#0\ta dog\n1.jpg#1\ta pup\n"))) == {"1.jpg": ("a dog", "a pup")}


@pytest.mark.parametrize(
    ("split", "ids"), [("test", ["4"]), ("val", ["3"]), (["train", "restval"], ["1", "2"]), ("all", list("1234"))]
)
def test_splits(write, split, ids):
    assert list(References.load(write(SPLITS), split=split)) == ids


@pytest.mark.parametrize(
    ("content", "split", "message"),
    [
        (SPLITS, None, r"several splits: 'train' \(1 ids\).*split="),
        (SPLITS, "dev", "no split 'dev'. It has 'train'"),
        ({"7": "a"}, "test", "has no splits"),
        ({"train": {"0": ["a"]}, "test": {"0": ["b"]}}, "all", "'0' is in the splits 'train' and 'test'"),
        ({"x": [{"image": 1, "caption": "a"}, {"image": 2, "caption": "b"}], "y": []}, "z", "no split 'z'"),
    ],
)
def test_splits_never_mislead(write, content, split, message):
    with pytest.raises(ValueError, match=message):
        References.load(write(content), split=split)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "empty"),
        ("[]", "holds no references"),
        ("id,caption", "holds no references"),
        ("a dog runs\na cat sleeps\n", "neither JSON nor a known table"),
        ('{"7": "a",\n}', "Line 2, column 1 is not valid JSON"),
        ('{"id": 1, "text": "a"}\n\n{"id": 2, "te', "Line 3"),
        ('{"id": 1, "text": "a"}\n\n{"id": 2}', "In line 3, no field"),
        ('[{"id": 1, "caption": "a", "caption": "b"}]', "item 1.*'caption' more than once"),
        ('{"7": {"1": "a", "1": "b"}}', "entry '7'.*'1' more than once"),
        ('{"annotations": [], "annotations": []}', "'annotations' more than once"),
        (["a dog"], "In item 1, there is 'a dog'"),
        ({"7": [4, 5]}, "entry '7', a caption is 4"),
        ([{"id": 1.5, "caption": "a"}], "the id is 1.5"),
        ([{"id": 1, "caption": "a", "sentence": "b"}], "'caption', 'sentence'.*caption_field="),
        ([{"id": 1, "caption": "a", "captions": ["b"]}], "'caption', 'captions'"),
        ([{"video_id": 1, "clip_id": 2, "caption": "a"}], "id_field="),
        ([{"id": 1, "prediction": "a"}], "swapped"),
        ("id,caption,caption\n1,a,b\n", "line 1"),
        ("id,caption\n1,a dog, running\n", "Line 2 has 3 cells"),
        ("id,caption\n1,a\nTotal\n", "Line 3 has 1 cells"),
        ('id,caption\n1,a\n2,"a dog\n3,a cat\n', "starts in line 3"),
        ("id,caption\n#NAME?,a\n", "line 2, a spreadsheet"),
        ("id,caption\n1.23457E+11,a\n", "line 2, a spreadsheet"),
        ("id,words\n1,a dog\n", "no field is known to hold the references; there are 'id', 'words'"),
        ("Nummer\tSatz\n1\tein Hund\n2\teine Katze\n", "looks like a header"),
        ("one\t1\ta dog\ntwo\t1\ta cat\n", "No known header was found"),
        ("VideoID;Start;End;Description\na;5;1.200;x\n", "line 2.*whole seconds"),
        ({"v": {"timestamps": [[0, 1]], "sentences": ["a", "b"]}}, "entry 'v'.*same length"),
        ('{"v": {"timestamps": [[0, NaN]], "sentences": ["a"]}}', "entry 'v', a time is nan"),
        ("video;start;end;text\nv;0;1,200;a\n", "line 2, a time is '1,200'"),
        ([{"id": 1, "text": "a", "segment": [0, 1]}, {"id": 2, "text": "b"}], "only one has times"),
        ([{"id": 1, "text": "Describe the picture."}], "'text' holds prompts"),
        ([{"id": 1, "text": "In short:", "answer": "a dog runs"}], "'text', 'answer' could hold"),
        ({str(name): ["None"] for name in range(10)}, "Every reference is 'None'"),
        ("id,caption\nVideo1,a\nvideo1,b\nVideo2,c\n", "'Video1', 'video1' differ only"),
        ({"aBc": "a", "aBc ": "b", "xYz": "c"}, "'aBc', 'aBc ' differ only"),
        ({"é": "a", "e\u0301": "b"}, "differ only"),
        ('id,caption\nv7,"a\nv12,b"\n', "line 2 runs over the row of 'v12'"),
        ('id,caption\nv7,"a\nv8, b"\n', "line 2 runs over the row of 'v8'"),
        ('id,caption\nQOlSCBRmfWY,"a\n-4wsuPCjDBc,b"\n', "line 2 runs over the row of '-4wsuPCjDBc'"),
        ("6,a dog\nid,caption\n7,a\n", "Line 1.*above the header"),
        ({"7": "['a', 'b']", "8": "['a', 'b"}, "entry '8'.*cut short"),
        ({"7": '{"subject": "a dog"}'}, "no usual caption field"),
        ("id,start,end,caption\nv,0,4,a\nv,10,4,b\nv,20,4,c\n", "line 3, most events end before they start"),
        ({"v": {"duration": 9, "timestamps": [[0, 200]], "sentences": ["a"]}}, "long after their video"),
    ],
)
def test_a_bad_file_is_named_with_the_place_and_cause(write, content, message):
    path = write(content)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{message}"):
        References.load(path)


@pytest.mark.parametrize(
    ("content", "message", "expected"),
    [
        ('{"7": ["a"], "7": ["b"]}', "1 ids more than once as keys: '7'", {"7": ("a", "b")}),
        ({"7": ["a", None], "8": []}, "2 entries have no caption", {"7": ("a",)}),
        ("id,caption\n7,a\n7,\n", "no caption.*line 3", {"7": ("a",)}),
        ({"images": [{"id": 7}, {"id": 8}], "annotations": [{"image_id": 7, "caption": "a"}]}, "item 2", {"7": ("a",)}),
        (
            "id,caption\naBc,a\nAbc,b\nxYz,c\n",
            "letter case.*'aBc', 'Abc'",
            {"aBc": ("a",), "Abc": ("b",), "xYz": ("c",)},
        ),
        ('id,caption\n7,"a\nthen,b"\n8,c', "line 2 runs over", {"7": ("a\nthen,b",), "8": ("c",)}),
        ('id,caption\n7,"a\n1,000 men"\n8,c', "line 2 runs over", {"7": ("a\n1,000 men",), "8": ("c",)}),
        ("model,BLIP\nid,caption\n7,a\n", "Line 1 stands above the header", {"7": ("a",)}),
        (
            {"7": '["Hi" he says', "8": "a", "9": "b"},
            "read as text",
            {"7": ('["Hi" he says',), "8": ("a",), "9": ("b",)},
        ),
    ],
)
def test_doubtful_references_are_warned_of(write, content, message, expected):
    with pytest.warns(InputWarning, match=message):
        assert dict(References.load(write(content))) == expected


@pytest.mark.parametrize("references", [("a", " ", ""), ("stir for 5 - 10 seconds, then serve",)])
def test_blank_references_and_spans_of_time_are_kept_without_a_warning(write, references):
    assert References.load(write({"7": references}))["7"] == references


@pytest.mark.parametrize(
    "content",
    [
        "id,text,answer\n7,What happens?,a dog runs\n",
        {"7": {"text": "<video> In short:", "label": "a dog runs"}},
        [{"id": 7, "text": "a dog runs", "label": "pets"}],
        [{"id": 7, "caption": "a dog runs", "question": "Who runs?", "answer": "it is a dog"}],
    ],
)
def test_prompts_and_labels_are_no_references(write, content):
    assert References.load(write(content))["7"] == ("a dog runs",)


def test_prompts_are_no_references_if_the_first_record_has_none():
    rows = [{"id": name, "text": "Describe it.", "answer": f"a dog runs {name} miles"} for name in range(3)]
    del rows[0]["text"]
    assert References.load(rows)["2"] == ("a dog runs 2 miles",)


@pytest.mark.parametrize(
    "content",
    ['{"7": "a", "7": "b"}', {"7": ["a", "b"]}, [{"id": 7, "text": "a"}, {"id": "7", "text": "b"}], "7\ta\n7\tb\n"],
)
def test_several_predictions_for_one_id(write, content):
    with pytest.raises(ValueError, match=r"1 of 1 ids have several predictions: '7'.*swapped.*keep_first=True"):
        load_predictions(write(content))
    assert load_predictions(write(content), keep_first=True) == {"7": "a"}


def test_copies_and_gaps_among_predictions(write):
    with pytest.warns(UserWarning, match="1 ids are repeated with the same caption"):
        assert load_predictions(write("id,caption\n7,a\n7,a\n8,\n")) == {"7": "a", "8": ""}
    for content in ({"7": "a", "8": None}, {"7": "a", "8": []}):
        with pytest.raises(ValueError, match="'8' has no prediction"):
            load_predictions(write(content))
