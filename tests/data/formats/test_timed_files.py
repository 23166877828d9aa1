import pickle

import pytest

from capmetrics_lightning import (
    CLIPScore,
    Event,
    EventReferences,
    InputWarning,
    References,
    VideoSegment,
    evaluate,
    load_predictions,
)
from tests.data.formats.layouts import EVENTS, TIMED_LAYOUTS
from tests.support.clips import write_clip
from tests.support.tiny_clip import TINY_CLIP


@pytest.mark.parametrize("layout", TIMED_LAYOUTS)
def test_every_layout_gives_the_same_events(write, layout):
    path = write(TIMED_LAYOUTS[layout])
    events, references = EventReferences.load(path), References.load(path)
    assert dict(events) == {"v": (tuple(EVENTS["v"]),)}
    assert events.durations == ({"v": 10} if layout in ("activitynet", "tacos", "youcook2") else {})
    assert load_predictions(path) == EVENTS
    assert dict(references) == {"v_0": ("a dog runs",), "v_1": ("it sleeps",)}
    assert pickle.loads(pickle.dumps(references)).segments == {"v_0": ("v", 0, 4), "v_1": ("v", 4, 10)}
    assert pickle.loads(pickle.dumps(events)) == events


def test_neither_equal_times_nor_a_missing_caption_shift_an_id(write):
    path = write({"v": {"timestamps": [[0, 1], [1, 2], [1, 2], [5, 3]], "sentences": [None, "a", "b", "c"]}})
    with pytest.warns(UserWarning, match="1 entries have no caption"), pytest.warns(UserWarning, match="end before"):
        assert dict(References.load(path)) == {"v_1": ("a",), "v_2": ("b",), "v_3": ("c",)}


def test_rows_with_the_same_times_are_references_of_one_clip(write):
    path = write("video,start,end,caption\nv,0,1,a\nv,1,2,b\nv,0,1,c\n")
    assert dict(References.load(path)) == {"v_0": ("a", "c"), "v_1": ("b",)}


def test_a_video_may_have_no_predicted_events(write):
    content = {"results": {"v": [{"timestamp": [0, 1], "sentence": "a"}], "w": []}}
    assert load_predictions(write(content)) == {"v": [Event(0, 1, "a")], "w": []}


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.InputWarning")
def test_events_in_two_units_are_refused(write):
    seconds = write("video,start,end,caption\nv,0,4,a dog runs\n", "s.csv")
    milliseconds = write("video,start,end,caption\nv,0,4000,a dog runs\n", "ms.csv")
    for pair in ((seconds, milliseconds), (milliseconds, seconds), (load_predictions(seconds), milliseconds)):
        with pytest.raises(ValueError, match=r"about 4,000 s, and those .* 4\.0 s"):
            evaluate(*pair, "soda_c")
    with pytest.warns(InputWarning, match="last for hours"):
        events = load_predictions(milliseconds)
    assert evaluate(events, milliseconds, "soda_c").corpus["soda_c"] == pytest.approx(1)


def test_bad_events(write):
    with pytest.raises(ValueError, match="no start and end"):
        EventReferences.load(write({"v": ["a"]}))
    with pytest.raises(ValueError, match="Event 1 of video 'v' has the time inf"):
        EventReferences({"v": [Event(0, 1, "a"), Event(0, float("inf"), "b")]})
    with pytest.raises(TypeError, match=r"EventReferences\.load"):
        EventReferences("val_1.json")


def test_predicted_events_are_matched_by_their_times_and_not_their_order(write):
    path = write(TIMED_LAYOUTS["activitynet"])
    predictions = {"v": [Event(4.0000002, 9.9999998, "it sleeps"), Event(0, 4, "birds sing")]}
    assert evaluate(predictions, path, "rouge_l").samples["rouge_l"] == {"v_0": 0, "v_1": 1}
    with pytest.raises(ValueError, match=r"no references: 'v from 0 to 4\.5 s'"):
        evaluate({"v": [Event(0, 4.5, "a")]}, path, "rouge_l")
    with pytest.raises(ValueError, match="references have no times"):
        evaluate(predictions, {"v": ["a"]}, "rouge_l")


def test_visual_metrics_see_each_event_alone(write, tmp_path):
    path, video = write(TIMED_LAYOUTS["activitynet"]), write_clip(tmp_path / "v.mp4", 100, fps=10)
    segments = [VideoSegment(video, 0, 4), VideoSegment(video, 4, 10)]
    references = References.load(path)
    for videos in (tmp_path, {"v": video}):
        assert list(references.locate_videos(videos).values()) == segments
    metric = CLIPScore(TINY_CLIP)
    captions = {"v_0": "a dog", "v_1": "a dog"}
    expected = metric.evaluate(list(captions.values()), ids=list(captions), videos=segments)
    assert evaluate(captions, path, metric, videos=tmp_path).samples == expected.samples
    cut = write_clip(tmp_path / "v_1.mp4")
    assert list(references.locate_videos(tmp_path).values()) == [segments[0], cut]
