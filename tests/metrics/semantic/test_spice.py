"""Scores are worked out by hand from tuples that are written into the captions."""

import json
import math
import pickle
from collections import Counter
from importlib import metadata

import pytest

from capmetrics_lightning import SPICE, MetricReward, Report, compare, confidence_intervals
from tests.support.spacy_models import require_pipeline

NAN = math.nan
CAPTION = "car,red;car,on,road"
REFERENCES = ["automobile,red", "auto,blue;auto,be on,road", "tree"]


def written_tuples(text):
    return [part.split(",") for part in text.split(";")]


def plain(**options):
    return SPICE(**{"parser": written_tuples, "tokenizer": "none", **options})


def scores(caption, references, **options):
    """Return the score, then those of objects, attributes, relations, colours, counts and sizes."""
    return [score.item() for score in plain(**options).score([caption], [references]).values()]


@pytest.mark.parametrize(
    ("caption", "references", "expected"),
    [
        (CAPTION, REFERENCES, [0.8, 0.8, 2 / 3, 1, 2 / 3, NAN, NAN]),
        ("machine;railcar", ["car"], [4 / 3, 4 / 3, NAN, NAN, NAN, NAN, NAN]),
        ("dog,two;dog,tiny", ["dog,two", "dog,3", "dog,tall"], [4 / 7, 1, 0.4, NAN, NAN, 1, 0]),
        ("dog,big", ["dog,big", "dog,large"], [1, 1, 1, NAN, NAN, NAN, NAN]),
        ("dog,chase,fox", ["fox,chase,dog"], [2 / 3, 1, NAN, 0, NAN, NAN, NAN]),
        ("", ["dog,red"], [0, 0, 0, NAN, 0, NAN, NAN]),
        ("", [""], [0, NAN, NAN, NAN, NAN, NAN, NAN]),
    ],
)
def test_scores(caption, references, expected):
    assert scores(caption, references, clean=False) == pytest.approx(expected, nan_ok=True)


def test_without_synonyms_only_equal_words_merge_and_match():
    # The road is the one match of 4 tuples against 7.
    assert scores(CAPTION, REFERENCES, synonyms=False)[0] == pytest.approx(2 / 11)
    assert plain(synonyms=False).settings["synonyms"] == "none"


def test_details_list_the_tuples():
    report = plain().evaluate(["car,red;bird"], [REFERENCES], ids=["x"])
    assert report.details["x"]["spice"].splitlines() == [
        "matched: (car) (car, red)",
        "unsupported: (bird)",
        "missed: (road) (tree) (automobile/auto, blue) (automobile/auto, on, road)",
    ]


def test_means_skip_undefined_scores_also_after_saving_and_in_resamples(tmp_path):
    references = [["dog,red"], ["dog,blue"], ["dog"]] * 30
    report = plain().evaluate(["dog,red"] * 90, references)
    assert report.corpus["spice_custom_color"] == 0.5
    report.save(tmp_path / "report.json")
    saved = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert saved["corpus"]["spice_custom_size"] is saved["samples"]["spice_custom_color"]["2"] is None

    loaded = Report.load(tmp_path / "report.json")
    assert loaded == report
    assert math.isnan(loaded.samples["spice_custom_color"]["2"])
    intervals = confidence_intervals(loaded)
    assert 0.3 < intervals["spice_custom_color"].low < 0.5 < intervals["spice_custom_color"].high < 0.7
    assert "spice_custom_size" in intervals.left_out
    comparison = compare(loaded, plain().evaluate(["dog"] * 90, references))
    assert comparison["spice_custom_color"].difference == -0.5
    assert "spice_custom_size" in comparison.left_out


def test_keys_and_signature_say_which_parser_ran():
    require_pipeline()
    suffixes = ["", "_object", "_attribute", "_relation", "_color", "_count", "_size"]
    for metric, start in [
        (SPICE(), "spice_spacy"),
        (SPICE(name="spice"), "spice_spacy"),
        (plain(), "spice_custom"),
        (plain(name="SPICE"), "spice_custom"),
        (plain(name="mine"), "mine"),
    ]:
        assert list(metric.result_keys) == [start + suffix for suffix in suffixes]
    assert SPICE().settings["parser"] == f"en_core_web_sm-{metadata.version('en_core_web_sm')}"
    assert plain().settings["parser"] == f"{__name__}.written_tuples"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parser": written_tuples, "name": "spice_spacy"}, "stands for the built-in parser"),
        ({"parser": written_tuples, "model": "en_core_web_sm"}, "only one of them"),
        ({"parser": "en_core_web_md"}, "pass model="),
        ({"model": "de_core_news_sm"}, "English spaCy pipeline"),
        ({"synonyms": "no"}, "True or False"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SPICE(**options)


@pytest.mark.parametrize("returned", [None, "dog", "", ["dog"], [()], [("a", "b", "c", "d")], [("a", 1)], [(" ",)], {}])
def test_a_parser_that_gives_no_tuples_is_refused_before_the_state_changes(returned):
    metric = plain(parser=lambda text: returned)
    with pytest.raises(ValueError, match="failed on 'a dog'"):
        metric.update(["a dog"], [["a cat"]])
    assert not any(metric.metric_state.values())


def test_two_lambdas_share_neither_cache_nor_state():
    same, different = (plain(parser=parser) for parser in (lambda text: [("dog",)], lambda text: [(text,)]))
    assert [metric.score(["fox"], [["rice"]])["spice_custom"] for metric in (same, different)] == [1, 0]
    assert not set(same.metric_state) & set(different.metric_state)


def test_a_text_is_parsed_once_for_all_epochs_and_clones():
    calls = Counter()

    def parser(text):
        calls[text] += 1
        return [(text,)]

    metric = plain(parser=parser)
    for caption in ("fox", "rice"):
        metric.clone().update([caption, caption], [["fox", "dog"], ["dog"]])
    assert calls == {"fox": 1, "rice": 1, "dog": 1}


def test_a_metric_with_a_parser_of_the_users_can_be_pickled():
    assert pickle.loads(pickle.dumps(plain())).score([CAPTION], [REFERENCES])["spice_custom"] == 0.8


def test_sentences_as_a_reward():
    require_pipeline()
    reward = MetricReward("spice", {"x": ["A woman is riding a bicycle."]}, key="spice_spacy")
    # The second has the woman, of three tuples on each side.
    assert reward([["A woman rides a bike", "A woman eats rice"]], ["x"]).tolist() == [[1, 1 / 3]]


@pytest.mark.filterwarnings("ignore:.*look like Chinese")
def test_other_languages_get_no_score():
    require_pipeline()
    with pytest.warns(UserWarning, match="spice is withheld.*English"):
        assert not SPICE().evaluate(["一个男人在厨房里切面包"] * 20, [["一个人正在厨房切面包"]] * 20).corpus
