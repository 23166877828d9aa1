"""Laws 1 and 4 to 6 for the metrics that look at videos with a backbone."""

import copy
import math
import pickle

import pytest
import torch

from capmetrics_lightning import VideoError
from capmetrics_lightning.metrics.learned.base import LearnedMetric
from capmetrics_lightning.scoring.registry import metric_class
from tests.metrics.laws.table import TABLE, assert_same_scores, close, make
from tests.metrics.laws.test_bad_input import GOOD, assert_refused
from tests.support.samples import arguments, feed, make_samples
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_detr import TINY_DETR

SAMPLES = make_samples()
NO_VIDEOS = {"features", "image_free", "labels"}
VISUAL = [name for name in TABLE if metric_class(name).needs_videos and not TABLE[name].options.keys() & NO_VIDEOS]
every_visual_metric = pytest.mark.parametrize("name", VISUAL)

BAD_VIDEOS = {
    "none": (None, r"needs videos, and sample 0 \(id 'x'\)"),
    "too few": (GOOD["videos"][:1], r"1 entries in videos: sample 1 \(id 'y'\)"),
    "float pixels": ([GOOD["videos"][0], torch.ones(2, 3, 8, 8)], r"sample 1 \(id 'y'\).*uint8"),
    "another model's embeddings": ([GOOD["videos"][0], torch.ones(2, 7)], r"sample 1 \(id 'y'\) have 7 dimensions"),
}


@pytest.fixture(params=["missing", "damaged"])
def unreadable(request, tmp_path):
    path = tmp_path / "clip.mp4"
    if request.param == "damaged":
        path.write_bytes(b"not a video")
    return path


def with_video(position, video):
    return [{**sample, "videos": video} if number == position else sample for number, sample in enumerate(SAMPLES)]


@pytest.mark.parametrize(
    ("name", "mistake"), [(name, one) for name in TABLE for one in BAD_VIDEOS if name in VISUAL or one == "too few"]
)
def test_bad_videos_matter_to_those_who_need_them(name, mistake):
    videos, message = BAD_VIDEOS[mistake]
    if name in VISUAL:
        assert_refused(make(name), {"videos": videos}, message)
        assert_refused(make(name, skip_unreadable=True), {"videos": videos}, message)
    else:
        metric = make(name)
        assert metric.evaluate(**{**arguments(SAMPLES[:2], metric), "videos": videos}).counts["scored"] == 2


@every_visual_metric
def test_an_unreadable_video_raises_before_the_state_changes(name, unreadable):
    metric = feed(make(name), SAMPLES[:3])
    before = metric.report()
    with pytest.raises(VideoError, match=r"sample 5 \(id 'clip-5-é'\).*clip\.mp4"):
        metric.update(**arguments(with_video(5, unreadable)))
    assert metric.report() == before


@every_visual_metric
@pytest.mark.parametrize("batch_size", [1, 11])
def test_a_skipped_video_is_counted_and_takes_no_part(name, unreadable, batch_size):
    metric, samples = make(name, skip_unreadable=True), with_video(5, unreadable)
    expected = make(name).evaluate(**arguments(SAMPLES[:5] + SAMPLES[6:]))
    with pytest.warns(UserWarning, match=r"skips 1 .*clip-5-é.*clip\.mp4"):
        report, scores = feed(metric, samples, batch_size).report(), metric.score(**arguments(samples))
    assert_same_scores(name, report, expected)
    assert report.counts == {**expected.counts, "skipped": 1}
    for key in metric.result_keys:
        column = scores[key].tolist()
        assert math.isnan(column.pop(5))
        assert column == close(name, [expected.samples[key][sample["ids"]] for sample in SAMPLES[:5] + SAMPLES[6:]])


def skip_on_the_first_rank(rank, name, samples):
    return feed(make(name, skip_unreadable=True), [samples[:1], samples[1:4], samples[4:]][rank]).report()


@every_visual_metric
def test_a_rank_may_skip_all_that_it_has(name, tmp_path, three_ranks):
    for report in three_ranks.run(skip_on_the_first_rank, name, with_video(0, tmp_path / "missing.mp4")):
        assert_same_scores(name, report, make(name).evaluate(**arguments(SAMPLES[1:])))
        assert report.counts["skipped"] == 1


@every_visual_metric
def test_one_backbone_serves_a_metric_and_its_copies(name):
    metric = make(name)
    pickled = pickle.dumps(metric)
    copies = [metric, metric.clone(), copy.deepcopy(metric), pickle.loads(pickled)]
    assert {other.encoder.shared for other in copies} == {make(name).encoder.shared}
    # A learned metric carries its own network.
    own = metric._fitted.network.state_dict().values() if isinstance(metric, LearnedMetric) else ()
    assert len(pickled) < 10_000 + sum(weights.nbytes + 2000 for weights in own)


@pytest.mark.parametrize("model", [TINY_CLIP, TINY_DETR], ids=["clip", "detr"])
def test_metrics_that_name_one_model_share_it(model):
    users = [name for name in VISUAL if any(option is model for option in TABLE[name].options.values())]
    assert len(users) > 1
    assert len({make(name).encoder.shared for name in users}) == 1


@every_visual_metric
def test_a_backbone_ignores_the_modes_and_casts_of_the_parent(name):
    metric = torch.nn.ModuleList([make(name)]).train().half().requires_grad_(True)[0]
    model = metric.encoder.shared.model
    assert not any(layer.training for layer in model.modules())
    assert {(weights.dtype, weights.requires_grad) for weights in model.parameters()} == {(torch.float32, False)}
