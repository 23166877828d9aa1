"""Cases worked by hand, above all of videos without a prediction."""

import json
import pickle
import warnings
from contextlib import nullcontext

import pytest
from torchmetrics import MetricCollection

from capmetrics_lightning import (
    DenseCaptionScores,
    Event,
    EventReferences,
    ParagraphScores,
    References,
    SODA_c,
    evaluate,
)
from capmetrics_lightning.scoring.registry import make_metrics
from tests.metrics.dense.videos import NAMES, PREDICTIONS, REFERENCES, TRUTH, assert_expected, write_annotation

pytestmark = pytest.mark.filterwarnings("ignore:.*have no prediction")


def test_each_protocol_treats_a_missing_video_in_its_own_way():
    with pytest.warns(UserWarning, match="1 of 4 videos with references have no prediction: 'd'") as caught:
        report = evaluate(PREDICTIONS, REFERENCES, NAMES)
    assert len(caught) == 3
    assert_expected(report.corpus)
    assert (list(report.samples["soda_c"]), report.samples["dense_meteor"]["d"]) == (["a", "b", "c"], 0)
    assert [report.counts[count] for count in ("scored", "empty", "unpredicted", "repeated")] == [4, 1, 1, 0]
    assert report.events == PREDICTIONS
    assert report.captions["a"] == "[0.00 to 10.00] a dog runs home\n[10.00 to 20.00] the dog sleeps there"


@pytest.mark.parametrize("target", [REFERENCES, TRUTH])
def test_update_scores_the_whole_set_in_every_epoch(target):
    collection = MetricCollection(make_metrics(NAMES))
    for warning in (pytest.warns(UserWarning, match="1 of 4 videos"), nullcontext()):
        for name, events in PREDICTIONS.items():
            collection.update([events], target, ids=[name])
        with warning:
            assert_expected(collection.compute())
        collection.reset()


@pytest.mark.parametrize("as_given", [EventReferences, lambda growing: growing])
def test_videos_that_join_the_target_within_a_pass_count(as_given):
    metric, event = DenseCaptionScores(), [Event(0, 10, "a dog runs")]
    growing = {"a": event}
    metric.update([event], first := as_given(growing), ids=["a"])
    metric.update([event], first, ids=["a"])
    growing |= {"b": event, "c": event, "d": event}
    metric.update([event], as_given(growing), ids=["b"])
    with pytest.warns(UserWarning, match="2 of 4 videos"):
        assert pickle.loads(pickle.dumps(metric)).compute()["dense_recall"] == 0.5


def test_forward_and_score_see_only_their_batch():
    metric = DenseCaptionScores()
    assert metric([TRUTH["a"]], REFERENCES, ids=["a"])["dense_recall"] == 1
    assert metric.score([TRUTH["a"]], REFERENCES, ids=["a"])["dense_recall"].tolist() == [1]
    assert metric.compute()["dense_recall"] == 1 / 4


def test_bad_references_of_another_video_change_no_state():
    metric = DenseCaptionScores()
    with pytest.raises(ValueError, match=r"no references for .*id 'z'"):
        metric.update([TRUTH["a"]], {**TRUTH, "z": []}, ids=["a"])
    assert not any(metric.metric_state.values())


def update_with_a_shard(rank):
    metrics = make_metrics(NAMES)
    for metric in metrics:
        for name in (["a", "b"], [], ["c", "a"])[rank]:
            metric.update([PREDICTIONS[name]], REFERENCES, ids=[name])
    return [metric.report() for metric in metrics]


def test_a_video_is_missing_only_if_every_rank_lacks_it(three_ranks):
    for report in sum(three_ranks.run(update_with_a_shard), []):  # noqa: RUF017
        assert_expected(report.corpus)
        assert (report.counts["unpredicted"], report.counts["repeated"]) == (1, 1)


def test_part_of_a_set_can_be_scored_on_purpose():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = evaluate({**PREDICTIONS, "x": []}, REFERENCES, intersect=True)
        assert report == evaluate(PREDICTIONS, REFERENCES.subset(["a", "b", "c"]))
    assert report.corpus["dense_meteor"] == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="1 are not among them: 'x'"):
        REFERENCES.subset(["a", "x"])


def test_videos_without_references_are_passed_over():
    with pytest.warns(UserWarning, match="1 of 4 predicted videos have no references and are left out: 'x'"):
        assert_expected(evaluate({**PREDICTIONS, "x": TRUTH["a"]}, REFERENCES).corpus)
    with pytest.raises(ValueError, match="None of the 1 predicted videos has references"):
        evaluate({"a_0": TRUTH["a"]}, REFERENCES)


def test_odd_times_are_counted_and_scored_as_given():
    predicted = [Event(10, 35, "the dog sleeps there"), Event(10, 20.005, "x"), Event(9, 1, "a dog runs home")]
    with pytest.warns(UserWarning, match="predicted") as caught:
        report = evaluate({"a": predicted}, REFERENCES.subset(["a"]), "soda_c")
    assert [str(warning.message)[:34] for warning in caught] == [
        "1 predicted and 0 reference events",
        "1 predicted events end before they",
    ]
    assert report.corpus["soda_c_recall"] == pytest.approx(10 / 25 / 2)


def test_a_pair_on_the_threshold_counts_for_captions_and_not_for_detection():
    metric = DenseCaptionScores(thresholds=5 / (10 + 1e-8))
    scores = metric.evaluate([[Event(0, 5, "a dog runs home")]], [TRUTH["a"]]).corpus
    assert (scores["dense_meteor"], scores["dense_precision"]) == (1, 0)


def test_only_the_first_events_count():
    report = DenseCaptionScores(max_events=1).evaluate([TRUTH["a"]], [TRUTH["a"]])
    assert (report.corpus["dense_recall"], report.counts["truncated"]) == (0.5, 1)


def test_soda_matches_in_order_and_each_event_once():
    truth = [Event(0, 10, "a dog runs"), Event(1, 10, "it rains")]
    crossed = [Event(0, 10, "it rains"), Event(1, 10, "a dog runs")]
    scores = SODA_c().score([crossed, truth[:1] * 4], [truth, truth])
    assert scores["soda_c_recall"].tolist() == pytest.approx([0.9 / 2, 1 / 2])
    assert scores["soda_c_precision"].tolist() == pytest.approx([0.9 / 2, 1 / 4])


def test_paragraphs_follow_the_given_order_unless_sorted():
    backwards = {name: events[::-1] for name, events in TRUTH.items()}
    with pytest.warns(UserWarning, match="In 4 of 4 videos the predicted events are not in order"):
        assert evaluate(backwards, REFERENCES, "paragraph").corpus["paragraph_rouge_l"] == pytest.approx(0.5)
    assert evaluate(backwards, REFERENCES, ParagraphScores(sort_by_time=True)).corpus["paragraph_rouge_l"] == 1


def test_references_may_be_files_of_paragraphs(tmp_path):
    path = tmp_path / "paragraphs.json"
    path.write_text(json.dumps({name: f"{one.caption}. 2 {two.caption}!" for name, (one, two) in TRUTH.items()}))
    assert evaluate(PREDICTIONS, [path, path], "paragraph").corpus == pytest.approx(
        evaluate(PREDICTIONS, REFERENCES, "paragraph").corpus
    )
    with pytest.raises(TypeError, match="soda_c needs references with times"):
        evaluate(PREDICTIONS, path, "soda_c")


def test_the_default_metrics_follow_the_input(tmp_path):
    path = write_annotation(tmp_path / "val.json", TRUTH)
    for references in (REFERENCES, TRUTH, [str(path)]):
        assert list(evaluate(PREDICTIONS, references).statistics) == ["dense", "soda_c"]
    assert list(evaluate([TRUTH["a"]], [TRUTH["a"]]).statistics) == ["dense", "soda_c"]
    assert list(evaluate({"a": [Event(1, 9, "a dog")]}, path).statistics) == ["dense", "soda_c"]
    assert list(evaluate(TRUTH, path).samples["cider_d"])[:2] == ["a_0", "a_1"]


def test_mixing_up_events_and_captions(tmp_path):
    clips = References.load(write_annotation(tmp_path / "val.json", TRUTH))
    for predictions, references, metrics, message in [
        (PREDICTIONS, REFERENCES, ["dense", "bleu"], "dense scores the timed events.*bleu scores one caption"),
        (PREDICTIONS, REFERENCES, "bleu", "references are the timed events.*References.load"),
        (PREDICTIONS, clips, "paragraph", "has made a clip of each event.*EventReferences.load"),
        ({"a": Event(0, 1, "a dog")}, REFERENCES, None, "takes a list of Event.*Wrap it"),
        ([TRUTH["a"]], [["a dog"]], "dense", "are plain captions"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            evaluate(predictions, references, metrics)


def test_annotations_that_lack_a_video_do_not_count():
    references = EventReferences({"a": TRUTH["a"]}, {name: TRUTH[name] for name in "bcd"})
    assert evaluate(PREDICTIONS, references, NAMES) == evaluate(PREDICTIONS, REFERENCES, NAMES)


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (DenseCaptionScores, "thresholds", [30, 50]),
        (DenseCaptionScores, "thresholds", []),
        (DenseCaptionScores, "max_events", 0),
        (SODA_c, "annotations", "mean"),
    ],
)
def test_bad_options(kind, option, value):
    with pytest.raises(ValueError, match=f"{option} must be"):
        kind(**{option: value})


def test_a_word_does_not_pass_for_true():
    with pytest.raises(TypeError, match="sort_by_time must be True or False"):
        ParagraphScores(sort_by_time="no")


@pytest.mark.parametrize("kind", [DenseCaptionScores, SODA_c])
def test_times_as_shares_of_the_duration_get_a_warning(kind):
    truth = [[Event(0, 40, "a dog runs"), Event(40, 80, "it sleeps")]]
    with pytest.warns(UserWarning, match="shares of the duration"):
        kind().evaluate([[Event(0, 0.5, "a dog runs"), Event(0.5, 1.02, "it sleeps")]], truth)


@pytest.mark.filterwarnings("error")
def test_short_times_are_no_fault_where_they_fit_or_do_not_count():
    short = [[Event(0, 0.5, "a dog runs"), Event(0.5, 1, "it sleeps")]]
    assert SODA_c().evaluate(short, short).corpus["soda_c"] == pytest.approx(1)
    long = [[Event(0, 40, "a dog runs")], [Event(0, 80, "it sleeps")]]
    paragraphs = [[Event(0, 0, "a dog runs")], [Event(0, 0, "it sleeps")]]
    assert ParagraphScores().evaluate(paragraphs, long).corpus["paragraph_rouge_l"] == 1


def test_the_advice_for_part_of_a_set_keeps_the_metrics(tmp_path):
    """With one file and no metrics, intersect=True alone scores the events that have the true times as clips."""
    file, own = write_annotation(tmp_path / "all.json", TRUTH), {"a": [Event(0, 6, "a dog runs home"), TRUTH["a"][1]]}
    with pytest.warns(UserWarning, match="name the metrics and pass intersect=True"):
        assert evaluate(own, file).corpus["dense_precision"] == 0.75 / 4
    assert evaluate(own, file, "dense", intersect=True).corpus["dense_precision"] == 0.75


def test_mistakes_of_a_first_try():
    with pytest.raises(TypeError, match="not the string 'ab'"):
        REFERENCES.subset("ab")
    with pytest.raises(TypeError, match=r"files that exist, not \['val_1.jsn'"):
        evaluate(PREDICTIONS, ["val_1.jsn", "val_2.jsn"])


def test_captions_without_words_score_0_when_their_preparation_is_remembered():
    for _ in range(2):
        assert SODA_c().score([[Event(0, 5, "a dog")]], [[Event(0, 5, "...")]])["soda_c"].tolist() == [0]
