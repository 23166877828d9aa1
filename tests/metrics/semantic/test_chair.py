import json

import pytest

from capmetrics_lightning import CHAIR, MetricReward, confidence_intervals, evaluate
from capmetrics_lightning.support.warning_types import InputWarning, WithheldWarning
from capmetrics_lightning.text.parsing import object_mentions
from tests.support.datasets import read_json

SYNONYMS = {"person": ["man", "baby"], "dog": ["puppy"], "knife": [], "bus": [], "glass": [], "wine glass": []}


def scores(report):
    return list(report.corpus.values())


def recorded(data, file):
    run = read_json(data / "chair" / file)
    return run["sentences"], run["overall_metrics"]


def assert_equal_to_the_run(data, sentences, totals, **options):
    objects = {one["image_id"]: one["mscoco_gt_words"] for one in sentences}
    metric = CHAIR(objects, data / "chair/synonyms.txt", with_references=False, **options)
    report = evaluate({one["image_id"]: one["caption"] for one in sentences}, None, [metric])
    for key, theirs in {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "chair_recall": "Recall"}.items():
        if theirs in totals:
            assert report.samples[key] == {str(one["image_id"]): one["metrics"][theirs] for one in sentences}
            assert report.corpus[key] == totals[theirs]


def test_the_authors_list_gives_the_run_of_their_scorer(data):
    assert_equal_to_the_run(data, *recorded(data, "halc_llava_greedy.json"))


@pytest.mark.parametrize("lemmas", ["recorded", pytest.param("nltk", marks=pytest.mark.slow)])
def test_the_wordnet_dialect_gives_its_run(data, monkeypatch, lemmas):
    sentences, totals = recorded(data, "wordnet_llava_regular.json")
    if lemmas == "recorded":
        words = {one["caption"]: " ".join(one["words"]).split() for one in sentences}
        monkeypatch.setattr(object_mentions, "wordnet_lemmas", words.get)
    try:
        object_mentions.wordnet_lemmas("a dog")
    except ImportError:
        pytest.skip("needs NLTK's data, which its own server alone offers")
    assert_equal_to_the_run(data, sentences, totals, dialect="wordnet")


def test_only_a_published_dialect_with_the_authors_list_takes_the_bare_keys(data):
    path, captions = data / "chair/synonyms.txt", ["A bus, two ties and a cheesecake."]
    assert CHAIR(synonyms=path).evaluate(captions, [["a dog"]]).corpus == dict.fromkeys(
        ["chair_s", "chair_i", "chair_recall"], 0
    )
    plain = CHAIR(synonyms=path, dialect="plain").evaluate(captions, [["a dog"]])
    assert plain.details == {"0": {"chair_own_words": "invented: bus, cake, tie; missed: dog"}}
    assert CHAIR({"a": ["scalpel"]}, path).name == "chair_own_words"


def test_totals_are_summed_and_references_add_to_the_truth():
    metric = CHAIR({"x": {"Puppy"}, "y": ["bus", "knives"], "z": []}, SYNONYMS)
    captions = {"x": "Two men walk dogs past a bus. The bus stops.", "y": "A knife.", "z": "Rain."}
    report = evaluate(captions, {"x": ["a man"], "y": ["a street"], "z": ["rain"]}, [metric])
    assert scores(report) == [1 / 3, 2 / 5, 3 / 4]
    assert report.details["x"] == {"chair_own_words": "invented: bus; missed: none"}
    # Summed totals give 2/4 in every resample, whereas a mean over the captions would be near 1/4.
    many = CHAIR(synonyms=SYNONYMS).evaluate([captions["x"], "Rain."] * 25, [["a man and a dog"]] * 50)
    assert confidence_intervals(many)["chair_own_words_i"].high == 0.5
    with pytest.warns(WithheldWarning, match="got no references"):
        assert evaluate(captions, None, [metric]).corpus == {}
    alone = CHAIR({"x": {"Puppy"}, "y": ["bus", "knives"], "z": []}, SYNONYMS, with_references=False)
    assert scores(evaluate(captions, None, [alone])) == [1 / 3, 3 / 5, 2 / 3]


@pytest.mark.parametrize(
    ("caption", "mentions"),
    [
        ("Buses, KNIVES and the puppies' bowls.", "bus, dog, knife"),
        ("two wine glasses", "wine glass"),
        ("a hot dog and a dog-shaped cake", "none"),
        ("baby dogs", "dog"),
        ("people hold a man's left atrial appendage clips", "left atrial appendage clip, person"),
    ],
)
def test_plain_mentions(caption, mentions):
    report = CHAIR(["left_atrial_appendage_clip"], SYNONYMS).evaluate([caption], [["nothing"]])
    assert report.details["0"]["chair_own_words"] == f"invented: {mentions}; missed: none"


def test_a_reward_is_higher_for_less_invention_and_for_more_recall():
    metric, captions = CHAIR({"x": ["dog"]}, SYNONYMS, with_references=False), [["a dog", "a bus"]]
    assert MetricReward(metric, key="chair_own_words_i")(captions, ["x"]).tolist() == [[0, -1]]
    assert MetricReward(metric, key="chair_own_words_recall")(captions, ["x"]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "words", ['{"dog": ["puppy"], "cat": []}', "# pets, a\ndog, puppy\n\ncat\n", '\ufeff"dog";"puppy"\r\ncat;']
)
def test_files_of_synonyms_and_cocos_instances(tmp_path, words):
    instances = {
        "images": [{"id": 7}, {"id": 8}],
        "annotations": [{"image_id": 7, "category_id": 18}],
        "categories": [{"id": 18, "name": "dog"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(instances))
    (tmp_path / "words").write_bytes(words.encode())
    metric = CHAIR(tmp_path / "instances.json", tmp_path / "words", with_references=False)
    assert scores(metric.evaluate(["a puppy", "a cat and a dog"], ids=[7, 8])) == [1 / 2, 2 / 3, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the objects to look for"),
        ({"objects": ["dog"], "with_references": False}, "objects of each clip"),
        ({"objects": {"x": ["18"]}}, "'18' is none"),
        ({"synonyms": {"dog": "puppy"}}, "must map each object to a list"),
        ({"synonyms": {"dog": ["pet"], "cat": ["pet"]}}, "'pet' under both 'dog' and 'cat'"),
        ({"objects": ["dog"], "dialect": "nltk"}, "dialect must be one of"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        CHAIR(**options)


def test_scores_that_say_nothing_are_withheld():
    with pytest.warns(WithheldWarning, match="No caption names an object"):
        assert CHAIR(["scalpel"]).evaluate(["a dog"] * 20, [["a scalpel"]] * 20).corpus == {}
    with pytest.warns(InputWarning, match="never finds 'bone saw'"):
        CHAIR(["bone saw"], dialect="pattern")
