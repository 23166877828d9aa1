"""Law 2: state is flat integers and bytes, and survives whatever happens to a module."""

import copy
import pickle
import warnings
from functools import cache

import pytest
import torch
from torchmetrics import MetricCollection

from capmetrics_lightning.scoring.registry import metric_class
from tests.metrics.laws.table import TABLE, as_floats, assert_same_scores, close, every_metric, make
from tests.support.samples import arguments, feed, make_samples

SAMPLES = make_samples()
FIRST, REST = SAMPLES[:5], SAMPLES[5:]


@cache
def whole(name):
    return feed(make(name), SAMPLES).report()


def reload(metric):
    metric.persistent(True)
    fresh = make(metric.registry_name)
    fresh.persistent(True)
    fresh.load_state_dict(metric.state_dict())
    return fresh


def in_parent(cast):
    return lambda metric: cast(torch.nn.ModuleList([metric]))[0]


# Reloading comes first, since a new metric would hide what another treatment has done to the old one.
TREATMENTS = {
    "state_dict": reload,
    "half": in_parent(lambda module: module.half()),
    "to bfloat16": in_parent(lambda module: module.to(torch.bfloat16)),
    "type": in_parent(lambda module: module.type(torch.float16)),
    "set_dtype": lambda metric: metric.set_dtype(torch.float16),
    "clone": lambda metric: metric.clone(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda metric: pickle.loads(pickle.dumps(metric)),
}


@every_metric
def test_state_is_flat_integers_and_bytes(name):
    chunks = [chunk for state in feed(make(name), SAMPLES).metric_state.values() for chunk in state]
    assert {(chunk.dtype, chunk.ndim) for chunk in chunks} == {(torch.int64, 1), (torch.uint8, 1)}


@every_metric
def test_state_survives_each_treatment_in_turn(name):
    metric = feed(make(name), FIRST)
    for treat in TREATMENTS.values():
        metric = treat(metric)
    assert_same_scores(name, feed(metric, REST).report(), whole(name))


@every_metric
def test_a_clone_has_its_own_state(name):
    metric = feed(make(name), FIRST)
    feed(metric.clone(), REST)
    assert metric.report().counts["scored"] == len(FIRST)


@every_metric
def test_reset_forgets_everything(name):
    metric = feed(make(name), make_samples(seed=1))
    with torch.inference_mode():
        metric.compute()
        metric.reset()
    assert feed(metric, SAMPLES).report() == feed(make(name), SAMPLES).report()


@every_metric
def test_merged_states_equal_one_state(name):
    metric = feed(make(name), FIRST)
    metric.merge_state(feed(make(name), REST))
    assert_same_scores(name, feed(metric, FIRST).report(), whole(name))


@every_metric
def test_ambient_precision_does_not_leak_in(name):
    samples = make_samples(seed=2)
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            metric = feed(make(name), samples)
            report, computed = metric.report(), as_floats(metric, metric.compute())
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same_scores(name, report, feed(make(name), samples).report())
    assert computed == close(name, report.corpus)


@every_metric
def test_no_tensor_is_made_on_the_default_device(name):
    metric, samples = make(name), make_samples(seed=3)
    with torch.device("meta"):
        report = feed(metric, samples).report()
        scores = metric.score(**arguments(samples, metric))
    assert {score.device.type for score in scores.values()} == {"cpu"}
    assert_same_scores(name, report, feed(make(name), samples).report())


@every_metric
@pytest.mark.cuda
def test_cuda_gives_the_scores_of_the_cpu(name):
    metric = feed(make(name).cuda(), SAMPLES)
    assert {chunk.device.type for state in metric.metric_state.values() for chunk in state} == {"cuda"}
    assert_same_scores(name, metric.report(), whole(name))


@every_metric
def test_forward_updates_once_and_gives_the_value_of_its_batch(name):
    metric = feed(make(name), FIRST)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values = [as_floats(metric, metric(**arguments(batch, metric))) for batch in (REST[:3], REST[3:])]
    assert values[1] == close(name, make(name).evaluate(**arguments(REST[3:], metric_class(name))).corpus)
    assert metric.report().counts == whole(name).counts
    assert sum("epoch's score" in str(warning.message) for warning in caught) == metric.depends_on_corpus


@every_metric
def test_an_empty_batch_changes_nothing(name):
    metric = feed(make(name), SAMPLES)
    metric.update(**arguments([], metric))
    assert [len(scores) for scores in metric.score(**arguments([], metric)).values()] == [0] * len(metric.result_keys)
    assert metric.report() == feed(make(name), SAMPLES).report()


@pytest.mark.parametrize("takes_events", [False, True])
def test_all_metrics_in_two_settings_keep_their_values_in_one_collection(takes_events):
    names = [name for name in TABLE if metric_class(name).takes_events == takes_events]

    def members():
        others = (make(name, name=f"other_{name}", **TABLE[name].other) for name in names)
        return {metric.name: metric for metric in (*map(make, names), *others)}

    # A first batch on which every metric agrees is what makes a collection merge its members.
    alike = [{**SAMPLES[0], "ids": "alike", "captions": "a dog", "references": ["a dog"]}]
    collection = MetricCollection(members())
    for sample in alike + SAMPLES:
        collection.update(**arguments([sample], metric_class(names[0])))
    expected = {}
    for metric in members().values():
        for key, score in feed(metric, alike + SAMPLES, batch_size=1).report().corpus.items():
            expected[key] = pytest.approx(score, abs=1e-12, nan_ok=key.endswith(TABLE[metric.registry_name].undefined))
    assert {key: value.item() for key, value in collection.compute().items()} == expected


@every_metric
def test_other_settings_give_other_scores_another_signature_and_another_state(name):
    usual, other = feed(make(name), SAMPLES), feed(make(name, **TABLE[name].other), SAMPLES)
    assert usual.report().corpus != other.report().corpus
    assert usual.report().signature != other.report().signature
    assert not set(usual.metric_state) & set(other.metric_state)


def finish_in_another_process(rank, metric):
    return feed(metric, REST[rank::3]).report()


@every_metric
def test_state_survives_spawning(name, three_ranks):
    for report in three_ranks.run(finish_in_another_process, feed(make(name), FIRST)):
        assert_same_scores(name, report, whole(name))
