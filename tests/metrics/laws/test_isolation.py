"""Laws 3 to 5: no collective outside compute, no trace in the user's model, and no work done twice."""

import inspect
import multiprocessing
import random
import sys
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from capmetrics_lightning.scoring.registry import metric_class
from tests.metrics.laws.table import TABLE, as_floats, close, every_metric, make, whole
from tests.support.samples import arguments, feed, make_samples

SAMPLES = make_samples()


def work_on_one_rank_alone(rank, name):
    metric = make(name)
    if rank == 0:
        metric.update(**arguments(SAMPLES[:4], metric))
        metric(**arguments(SAMPLES[4:], metric))
        metric.score(**arguments(SAMPLES, metric))
        metric.evaluate(**arguments(SAMPLES, metric))
    return as_floats(metric, metric.compute())


@every_metric
def test_only_compute_and_report_are_collectives(name, three_ranks):
    assert three_ranks.run(work_on_one_rank_alone, name) == [close(name, whole(name).corpus)] * 3


@every_metric
def test_nothing_joins_the_parent_module(name):
    parent = torch.nn.ModuleList([make(name)]).train()
    feed(parent[0], SAMPLES).compute()
    assert (parent.state_dict(), list(parent.parameters()), list(parent[0].children())) == ({}, [], [])


@every_metric
def test_global_random_state_is_untouched(name):
    def random_state():
        return torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())

    before = random_state()
    feed(make(name), make_samples(seed=4)).report()
    assert random_state() == before


def test_a_text_is_tokenized_once_for_all_metrics_and_epochs():
    calls = Counter()

    def tokenizer(caption):
        calls[caption] += 1
        return caption.lower()

    names = [name for name in TABLE if "tokenizer" in inspect.signature(metric_class(name)).parameters]
    metrics = [make(name, tokenizer=tokenizer) for name in names]
    for batch_size in (4, 3):
        for metric in metrics:
            feed(metric.clone(), SAMPLES, batch_size).compute()
    texts = {text for sample in SAMPLES for text in [sample["captions"], *sample["references"]]}
    assert {text: calls[text] for text in texts} == dict.fromkeys(texts, 1)


@every_metric
@pytest.mark.parametrize("field", ["captions", "references", "videos"])
def test_caches_go_by_content_and_not_by_id(name, field):
    metric = make(name)
    metric.score(**arguments(SAMPLES, metric))
    changed = [{**sample, field: other[field]} for sample, other in zip(SAMPLES, SAMPLES[::-1], strict=True)]
    renamed = [{**sample, "ids": f"new {sample['ids']}"} for sample in changed]
    for key, scores in metric.score(**arguments(changed, metric)).items():
        assert scores.tolist() == close(name, metric.score(**arguments(renamed, metric))[key].tolist())


def score_in_a_fork(name, connection):
    connection.send(make(name).evaluate(**arguments(make_samples(seed=5), metric_class(name))).corpus)


@every_metric
@pytest.mark.skipif(sys.platform != "linux", reason="needs a platform that forks")
def test_a_fork_of_a_process_that_has_scored_can_score(name):
    threads, context = torch.get_num_threads(), multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=score_in_a_fork, args=(name, theirs))
    torch.set_num_threads(2)
    try:
        feed(make(name), SAMPLES).compute()
        child.start()
        assert ours.poll(60), "the fork hangs"
        assert ours.recv() == close(
            name, make(name).evaluate(**arguments(make_samples(seed=5), metric_class(name))).corpus
        )
    finally:
        torch.set_num_threads(threads)
        child.kill()


def runs_a_network(kind):
    return kind.needs_videos or kind.can_be_fitted or (kind.requirements and kind.requirements.models)


@pytest.mark.parametrize("name", [name for name in TABLE if not runs_a_network(metric_class(name))])
def test_an_update_without_a_network_reads_nothing_back(name, monkeypatch):
    # torch has no autocast for the meta device.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    # A tensor on the meta device has no values, so reading it raises.
    assert feed(make(name).to("meta"), SAMPLES).update_count == 3
