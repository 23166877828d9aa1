"""Law 1: the result is the same for any batch size, sample order and number of ranks."""

import random
import warnings

import pytest
import torch
from torch.utils.data import DistributedSampler

from capmetrics_lightning import Report
from capmetrics_lightning.data.events.video_references import as_any_references
from capmetrics_lightning.scoring.names import METRICS
from capmetrics_lightning.scoring.registry import metric_class
from tests.metrics.laws.table import (
    TABLE,
    as_floats,
    assert_same_scores,
    close,
    every_metric,
    make,
    one_for_each,
    whole,
)
from tests.support.samples import arguments, feed, make_samples

SAMPLES = make_samples()
SHARDS = {
    "padded": [list(DistributedSampler(SAMPLES, num_replicas=3, rank=rank)) for rank in range(3)],
    "uneven": [[0], [1, 2, 3, 4, 5, 6, 7], [8, 9, 10]],
    "first rank empty": [[], [0, 1, 2, 3, 4], [5, 6, 7, 8, 9, 10]],
    "one rank has all": [list(range(11)), [], []],
    "unsharded": [list(range(11))] * 3,
}
# All others have their statistics before the ranks meet, and leave the rest to the base class.
WAYS_TO_GATHER = one_for_each("_statistics", "_review", "_report", "compute", "sync")


def test_every_registered_metric_has_a_row():
    assert set(TABLE) == set(METRICS)
    assert [metric_class(name).registry_name for name in METRICS] == list(METRICS)


@every_metric
def test_the_samples_tell_captions_apart(name):
    for key, scores in whole(name).samples.items():
        assert (len(set(scores.values())) > 1) != key.endswith(TABLE[name].constant)


@every_metric
@pytest.mark.parametrize("batch_size", [1, 3, 11])
def test_batch_size_and_order_do_not_matter(name, batch_size):
    metric = feed(make(name), random.Random(batch_size).sample(SAMPLES, len(SAMPLES)), batch_size)
    assert_same_scores(name, metric.report(), whole(name))
    assert as_floats(metric, metric.compute()) == close(name, whole(name).corpus)


@every_metric
def test_references_by_id_equal_references_in_lists(name):
    given = arguments(SAMPLES, metric_class(name))
    references = dict(zip(given["ids"], given["target"], strict=True))
    for target in (references, as_any_references(references)):
        assert_same_scores(name, make(name).evaluate(**{**given, "target": target}), whole(name))


@every_metric
def test_score_keeps_input_order_and_leaves_no_state(name):
    metric, backwards = make(name), SAMPLES[::-1]
    scores = metric.score(**arguments(backwards, metric))
    assert tuple(scores) == metric.result_keys
    for key, expected in whole(name).samples.items():
        assert scores[key].tolist() == close(name, [expected[sample["ids"]] for sample in backwards])
    assert not any(metric.metric_state.values())


@every_metric
def test_a_sample_scores_alike_alone_unless_the_metric_says_otherwise(name):
    metric = make(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        alone = [metric.score(**arguments([sample], metric)) for sample in SAMPLES]
    for key, expected in whole(name).samples.items():
        same = [scores[key].item() for scores in alone] == close(name, [expected[sample["ids"]] for sample in SAMPLES])
        assert same != (metric.depends_on_corpus and not key.endswith(TABLE[name].of_the_clip_alone))


@every_metric
def test_a_saved_report_holds_the_statistics_of_its_scores(name, tmp_path):
    report = whole(name)
    report.save(tmp_path / "report.json")
    loaded = Report.load(tmp_path / "report.json")
    assert (loaded, loaded.findings, loaded.finding_kinds) == (report, report.findings, report.finding_kinds)
    statistics = loaded.statistics[make(name).name]
    rows = torch.tensor(list(statistics.rows.values()), dtype=torch.float64)
    twice = metric_class(statistics.metric).reduce(rows.sum(0).expand(2, -1), len(rows))
    for scores in twice.tolist():
        assert dict(zip(statistics.keys, scores, strict=True)) == close(name, report.corpus)


def score_shard(rank, name, shards):
    metric = feed(make(name), [SAMPLES[number] for number in shards[rank]], batch_size=2)
    return as_floats(metric, metric.compute()), metric.report()


@pytest.mark.parametrize(
    ("name", "layout"),
    [(name, layout) for name in TABLE for layout in SHARDS if name in WAYS_TO_GATHER or layout == "padded"],
)
def test_ranks_do_not_matter(name, layout, three_ranks):
    expected, shards = whole(name), SHARDS[layout]
    for computed, report in three_ranks.run(score_shard, name, shards):
        assert computed == close(name, expected.corpus)
        assert_same_scores(name, report, expected)
        assert report.counts == {**expected.counts, "repeated": sum(map(len, shards)) - len(SAMPLES)}


def compute_again_after_one_rank_updates(rank, name):
    metric = feed(make(name), SAMPLES[rank:9:3])
    metric.compute()
    if rank == 1:
        feed(metric, SAMPLES[9:])
    return as_floats(metric, metric.compute())


@pytest.mark.parametrize("name", WAYS_TO_GATHER)
def test_a_rank_without_news_takes_part_in_the_next_compute(name, three_ranks):
    assert three_ranks.run(compute_again_after_one_rank_updates, name) == [close(name, whole(name).corpus)] * 3


def compute_nothing_then_something(rank, name):
    metric = make(name)
    for call in (metric.compute, metric.report):
        with pytest.raises(ValueError, match="nothing to score"):
            call()
    return feed(metric, SAMPLES[rank::3]).report()


@pytest.mark.parametrize("name", WAYS_TO_GATHER)
def test_no_samples_on_any_rank_is_an_error_that_leaves_the_metric_usable(name, three_ranks):
    for report in three_ranks.run(compute_nothing_then_something, name):
        assert_same_scores(name, report, whole(name))
