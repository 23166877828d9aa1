"""A checkpoint in whose hyperparameters release 0.1 pickled metrics and rewards, with the scores that it gave."""

import copy
import inspect
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule

from capmetrics_lightning import BLEU, Event, VideoSegment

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
