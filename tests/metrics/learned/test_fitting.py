import json
import os
import random
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torchmetrics import MetricCollection

from capmetrics_lightning.metrics.learned.training import Schedule, TrainingTask, seeded, train
from tests.metrics.learned.word_counter import HUMAN, MACHINE, WordCounter

CAPTIONS = ["a cat leaps", "a cat is is"]
CPU = torch.device("cpu")


def fitted(seed=0, **options):
    return WordCounter(**options).fit(HUMAN, machine_captions=MACHINE, seed=seed)


def scores(metric):
    return metric.score(CAPTIONS)[metric.name].tolist()


def digest(metric):
    return metric.evaluate(CAPTIONS).signature["metrics"][metric.name]["weights"]


def test_an_unfitted_metric_refuses_and_says_how_to_fit_it(tmp_path):
    metric = WordCounter()
    assert not metric.is_fitted
    for use in (metric.score, metric.update, metric.evaluate, metric, lambda _: metric.save(tmp_path / "w")):
        with pytest.raises(ValueError, match=r"not fitted.*capmetrics fit word_counter REFERENCES --machine-captions"):
            use(CAPTIONS)


def test_it_learns_and_the_seed_alone_decides_the_weights():
    human, machine = scores(fitted())
    assert human > 0.9 > 0.1 > machine
    torch.rand(1)
    backwards = WordCounter().fit(dict(reversed(HUMAN.items())), machine_captions=MACHINE)
    assert digest(backwards) == digest(fitted()) != digest(fitted(seed=1))


def test_the_callers_modes_do_not_reach_the_fit():
    metric = WordCounter()
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            metric.fit(HUMAN, machine_captions=MACHINE)
    finally:
        torch.set_default_dtype(torch.float32)
    assert digest(metric) == digest(fitted())


def test_fitting_inside_a_cluster_job_leaves_no_trace(tmp_path, monkeypatch, capfd):
    def surroundings():
        generators = torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())
        return generators, dict(os.environ), signal.getsignal(signal.SIGTERM), list(tmp_path.iterdir())

    expected = digest(fitted())
    job = {"SLURM_NTASKS": 8, "SLURM_JOB_NAME": "train", "SLURM_PROCID": 3, "SLURM_LOCALID": 3, "SLURM_NODEID": 0}
    for variable, value in {**job, "WORLD_SIZE": 8, "RANK": 3, "LOCAL_RANK": 3, "TORCHELASTIC_RUN_ID": 1}.items():
        monkeypatch.setenv(variable, str(value))
    monkeypatch.chdir(tmp_path)
    before = surroundings()
    assert digest(fitted()) == expected
    assert surroundings() == before
    assert capfd.readouterr() == ("", "")


def fit_on_one_rank(rank):
    return digest(fitted()) if rank == 1 else None


def test_one_rank_can_fit_alone(two_ranks):
    assert two_ranks.run(fit_on_one_rank) == [None, digest(fitted())]


def test_the_network_stays_out_of_its_parent():
    metric = fitted()
    before = scores(metric)
    parent = torch.nn.ModuleList([metric]).half().train()
    assert (parent.state_dict(), list(parent.parameters()), scores(metric)) == ({}, [], before)


def test_metrics_that_differ_only_in_weights_stay_apart_in_a_collection():
    members = {"first": fitted(), "second": fitted(seed=1)}
    assert not set(members["first"].metric_state) & set(members["second"].metric_state)
    collection = MetricCollection(members)
    collection.update(CAPTIONS)
    assert collection.compute()["second"].item() == pytest.approx(sum(scores(members["second"])) / 2)


def test_fitting_again_spares_clones_and_mixes_no_scores():
    metric = fitted()
    clone = metric.clone()
    metric.update(CAPTIONS)
    with pytest.raises(ValueError, match=r"reset\(\)"):
        metric.fit(HUMAN, machine_captions=MACHINE, seed=1)
    metric.reset()
    assert digest(metric.fit(HUMAN, machine_captions=MACHINE, seed=1)) == digest(fitted(seed=1))
    assert digest(clone) == digest(fitted())


def test_a_saved_metric_comes_back_whole(tmp_path):
    metric, path = fitted(width=3), tmp_path / "weights.safetensors"
    metric.save(path)
    for loaded in (WordCounter.load(path), WordCounter(weights=str(path), width=3)):
        assert loaded.evaluate(CAPTIONS) == metric.evaluate(CAPTIONS)
        assert loaded.training_record == metric.training_record
        assert set(loaded.metric_state) == set(metric.metric_state)
    assert scores(WordCounter.load(path, scale=2)) == [2 * score for score in scores(metric)]
    assert list(tmp_path.iterdir()) == [path]


def test_weights_of_other_settings_or_another_metric_or_damaged_are_refused(tmp_path):
    class Other(WordCounter):
        registry_name = "other"

    path = tmp_path / "weights.safetensors"
    fitted(width=3).save(path)
    with pytest.raises(ValueError, match="fitted with width=3, but this metric has width=4"):
        WordCounter(weights=path)
    with pytest.raises(ValueError, match="weights of word_counter, not of other"):
        Other.load(path)
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(ValueError, match="damaged"):
        WordCounter.load(path)


def test_a_file_of_version_1_opens():
    metric = WordCounter.load(Path(__file__).with_name("weights-v1.safetensors"))
    human, machine = scores(metric)
    assert human > 0.9 > 0.1 > machine
    assert (metric.width, metric.training_record["clips"]) == (3, 4)


def test_machine_captions_come_from_mappings_and_files_of_several_systems(tmp_path):
    path = tmp_path / "system.json"
    path.write_text(json.dumps([{"image_id": "clip0", "caption": text} for text in ("is a", "is the")]))
    with pytest.warns(UserWarning, match="1 clips without references"):
        metric = WordCounter().fit(HUMAN, machine_captions=[path, {**MACHINE, "stray": "a"}], epochs=1)
    assert metric.training_record["machine_captions"] == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"machine_captions": None}, "Pass machine_captions="),
        ({"machine_captions": {"elsewhere": "a dog"}}, "No machine caption belongs"),
        ({"machine_captions": {"clip0": [3]}}, "clip 'clip0' in machine_captions"),
        ({"machine_captions": [["a dog"]]}, "must be a mapping"),
        ({"videos": {}}, "does not look at videos"),
        ({"references": {"clip0": ["a dog"]}}, "at least 2 clips"),
        ({"references": {**HUMAN, "clip9": [" "]}}, "blank references.*clip9"),
        ({"epochs": 0}, "epochs must be"),
        ({"seed": -1}, "seed must be"),
        ({"learning_rate": 1e30}, "diverged"),
    ],
)
def test_a_failed_fit_says_why_and_keeps_the_old_weights(arguments, message):
    metric = WordCounter().fit(HUMAN, machine_captions=MACHINE, epochs=1)
    before = scores(metric)
    with pytest.raises((ValueError, TypeError), match=message):
        metric.fit(**{"references": HUMAN, "machine_captions": MACHINE, **arguments})
    assert scores(metric) == before


def test_the_rate_decays_and_the_epoch_with_the_lowest_held_out_loss_is_kept():
    def run(task):
        network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(network.weight)
        with seeded(0, CPU):
            kept = train(network, task, Schedule(3, 1, learning_rate=1.0, decay=0.5), CPU, lambda epoch: None)
        return kept.number, network.weight.item()

    # Under a constant gradient, each of Adam's steps is as long as the learning rate: 1, 0.5, 0.25.
    task = TrainingTask(lambda size: [None], lambda network, batch: -network.weight.sum())
    assert run(task) == pytest.approx((3, 1.75))
    assert run(replace(task, held_out_loss=lambda network: abs(network.weight.item() - 1.4))) == pytest.approx((2, 1.5))


@pytest.mark.cuda
def test_weights_fitted_on_a_gpu_score_alike_on_the_cpu(tmp_path):
    before = torch.cuda.get_rng_state()
    metric = WordCounter().cuda().fit(HUMAN, machine_captions=MACHINE)
    metric.save(tmp_path / "weights")
    assert scores(WordCounter.load(tmp_path / "weights")) == pytest.approx(scores(metric), abs=1e-5)
    assert torch.equal(torch.cuda.get_rng_state(), before)
