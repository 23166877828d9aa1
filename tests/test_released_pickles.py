"""A checkpoint in whose hyperparameters release 0.1 pickled metrics and rewards, with the scores that it gave."""

import copy
import inspect
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule

from capmetrics_lightning import BLEU, CIDErDReward, Event, Report, VideoSegment
from capmetrics_lightning.metrics.registry import make_metric
from tests.callbacks.scripted import Scripted, loader, make_trainer

CHECKPOINT = Path(__file__).with_name("released-v1.ckpt")


class Model(LightningModule):
    def __init__(self, held):
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.zeros(1))


@pytest.fixture
def held():
    return Model.load_from_checkpoint(CHECKPOINT, map_location="cpu", **_trusted()).hparams.held


def _trusted():
    """Lightning has this option since 2.6."""
    return {"weights_only": False} if "weights_only" in inspect.signature(Model.load_from_checkpoint).parameters else {}


def released(name):
    return pytest.approx(torch.load(CHECKPOINT, weights_only=False)["expected"][name], abs=1e-12)


@pytest.mark.parametrize("name", ["bleu", "cider_d", "meteor", "rouge_l"])
def test_a_metric_goes_on_from_the_two_samples_that_it_held(held, name):
    metric = copy.deepcopy(held[name])
    metric.update(["a dog sings"], [["a bird sings"]], ids=["c"])
    assert metric.report().corpus == released(name)


def test_its_counts_are_not_taken_for_word_hashes_when_saved_again(held):
    held["bleu"].persistent(True)
    again = BLEU()
    again.load_state_dict(held["bleu"].state_dict())
    again.update(["a dog sings"], [["a bird sings"]], ids=["c"])
    assert again.report().corpus == released("bleu")


def test_rewards_events_and_segments(held):
    captions, ids = ["a man plays with a puppy", "two cats", "a dog sings"], ["a", "b", "c"]
    assert held["text"]([captions[:1], captions[1:2]], ids[:2]).flatten().tolist() == released("text")
    assert held["tokens"]([[[3, 4, 0]], [[6, 7, 0]]], ids[:2]).flatten().tolist() == released("tokens")
    assert held["trl"](completions=captions, clip=ids) == released("trl")
    report = held["dense"].evaluate([[Event(0, 8, "a dog runs")]], [[Event(0, 10, "A dog runs.")]])
    assert report.corpus == released("dense")
    assert held["segment"] == VideoSegment("a.mp4", 1, 2)


def test_a_metric_with_a_model_asks_to_be_made_anew(held):
    with pytest.raises(ValueError, match="SentenceSimilarity was pickled by an earlier release"):
        held["with_model"].update(["a dog"], [["a dog"]])


# The last release of 0.1 pickled these over the references below. Each metric holds a perfect caption of clip "a".
LATER = Path(__file__).with_name("released-v2.pt")
REFERENCES = {"a": ["a dog runs on the grass"], "b": ["two cats sleep"]}


@pytest.fixture
def later():
    return torch.load(LATER, weights_only=False)


@pytest.mark.parametrize(("name", "key", "expected"), [("bleu", "bleu_1", 1), ("cider_d", "cider_d", (10 + 7.5) / 2)])
def test_a_later_metric_and_its_state_go_on(later, name, key, expected):
    fresh = make_metric(name)
    fresh.load_state_dict(later["states"][name])
    for metric in (later["held"][name], fresh):
        metric.update(["two cats sleep</s>"], REFERENCES, ids=["b"])
        assert metric.report().corpus[key] == pytest.approx(expected)


def test_later_rewards_and_their_index(later):
    held, captions = later["held"], ["<think>Hm.</think>a dog runs on the grass"]
    index = CIDErDReward.load(Path(__file__).parent / "rewards/cider-reward-v2.safetensors")
    rewards = [reward([captions], ["a"]).item() for reward in (held["reward"], held["cider_r"], index, held["rouge"])]
    assert rewards == pytest.approx([10, 10, 10, 1])
    assert held["trl"](captions, id=["a"]) == pytest.approx([10])
    assert held["verl"](solution_str="a dog", ground_truth=["a dog"])["score"] == 1


def test_later_callbacks_and_reports(later, tmp_path):
    held, rows = later["held"], [{"ids": name, "captions": f"{texts[0]}</s>"} for name, texts in REFERENCES.items()]
    make_trainer(tmp_path, held["evaluator"]).validate(Scripted(), loader(rows), verbose=False)
    assert held["evaluator"].last_report.corpus["rouge_l"] == 1
    held["scorer"].update(["two cats sleep"], ids=["b"])
    assert held["scorer"].report().corpus == {"rouge_l": 1}
    held["report"].save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json") == held["report"]
