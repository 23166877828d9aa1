import math
import pickle

import pytest
import torch
from torchmetrics import MetricCollection, MetricTracker

from capmetrics_lightning import (
    BLEU,
    CaptionEvaluator,
    MetricReward,
    RougeL,
    WithheldWarning,
    evaluate,
    functional,
    select_consensus,
)
from capmetrics_lightning.rewards.decoding import TokenDecoder
from tests.callbacks.scripted import Scripted, loader, make_trainer

# Three of four words match, and one of two bigrams.
PREDS, TARGET = ["a dog", "two dogs"], [["a dog"], ["two cats"]]
BLEU_2 = (3 / 4 * 1 / 2) ** 0.5


def collection():
    return MetricCollection([BLEU(max_order=2).by_key(), RougeL()])


def test_functions():
    assert functional.bleu(PREDS, TARGET, max_order=2) == pytest.approx({"bleu_1": 0.75, "bleu_2": BLEU_2})
    assert functional.rouge_l(PREDS, TARGET).item() == 0.75
    assert functional.meteor(["a dog"], [["a dog"]]).item() == pytest.approx(1)
    # Each caption has n-grams of two of the four orders.
    assert functional.cider_d(["a dog", "two cats"], TARGET).item() == pytest.approx(5)
    with pytest.warns(WithheldWarning):
        assert math.isnan(functional.cider_d(["a dog"], [["a dog"]]))


def test_plot():
    metric = BLEU(max_order=2)
    metric.update(PREDS, TARGET)
    _, axes = metric.plot()
    assert [line.get_ydata()[0] for line in axes.lines] == pytest.approx([0.75, BLEU_2])
    _, axes = RougeL().plot([torch.tensor(0.25), torch.tensor(0.5)])
    assert list(axes.lines[0].get_ydata()) == [0.25, 0.5]


def test_a_tracker_finds_the_best_step_of_each_key():
    tracker = MetricTracker(pickle.loads(pickle.dumps(collection())))
    for preds in (["rain", "snow"], PREDS):
        tracker.increment()
        tracker.update(preds, TARGET)
    best, steps = tracker.best_metric(return_step=True)
    assert best == pytest.approx({"bleu_1": 0.75, "bleu_2": BLEU_2, "RougeL": 0.75})
    assert set(steps.values()) == {1}


@pytest.mark.parametrize("call", ["update", "forward"])
def test_log_dict_takes_the_collection(tmp_path, call):
    class Model(Scripted):
        def validation_step(self, batch, batch_idx):
            getattr(self.metrics, call)(batch["captions"], batch["references"])
            self.log_dict(self.metrics)

    model, rows = Model(), [{"captions": one, "references": clip} for one, clip in zip(PREDS, TARGET, strict=True)]
    model.metrics = collection()
    [logged] = make_trainer(tmp_path).validate(model, loader(rows, 1), verbose=False)
    assert logged == pytest.approx({"bleu_1": 0.75, "bleu_2": BLEU_2, "RougeL": 0.75})


@pytest.mark.parametrize("names", [["BLEU"], ["bleu_2"], ["BLEU-1", "bleu_2", "ROUGE-L"]])
def test_names_as_papers_and_results_spell_them(names):
    assert evaluate(PREDS, TARGET, names).corpus["bleu_2"] == pytest.approx(BLEU_2)


def test_a_name_beside_an_instance_is_kept():
    assert list(evaluate(PREDS, TARGET, [RougeL(), "bleu_1"]).corpus)[:2] == ["rouge_l", "bleu_1"]


def test_a_key_names_a_reward():
    reward = MetricReward("bleu_1", {"b": TARGET[1]})
    assert (reward.name, reward([["two dogs"]], ["b"]).item()) == ("bleu_1", pytest.approx(0.5))


WORDS = ["a", "dog", "runs"]


@pytest.mark.parametrize(
    "decode",
    [
        lambda row: " ".join(WORDS[token] for token in row),
        lambda row: " ".join(map(str, row)).translate({48: "a", 49: "dog", 50: "runs"}),
        lambda rows: [" ".join(WORDS[token] for token in row) for row in rows],
    ],
)
def test_decode_takes_a_function_of_a_row_or_of_rows(decode):
    assert TokenDecoder(decode)([[0, 1], [1, 2]]) == ["a dog", "dog runs"]


def test_the_key_that_names_bleu_is_the_headline(tmp_path):
    trainer = make_trainer(tmp_path, CaptionEvaluator(metrics=["bleu_4"], save=False))
    trainer.validate(Scripted(), loader(), verbose=False)
    assert list(trainer.progress_bar_metrics) == ["val/bleu_4"]


def test_a_key_names_the_similarity_of_consensus():
    assert select_consensus([["rain", "a dog", "a dog"]], "bleu_2").captions == ["a dog"]
