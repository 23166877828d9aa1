import csv

import lightning.pytorch
import pytest
import pytorch_lightning
import torch

from capmetrics_lightning import RewardMonitor
from tests.callbacks.scripted import OldNamespaceScripted, Scripted, loader, make_trainer

OUTPUTS = {
    "rewards": {"total": torch.tensor([[1.0, 3.0], [2.0, 2.0]]), "cider_d": torch.ones(2, 2)},
    "advantages": torch.tensor([[-2.0, 2.0], [0.0, 0.0]]),
    "captions": [["a man with a", "a dog"], ["a dog", "a dog a dog"]],
}
EXPECTED = {
    "reward/total": 2,
    "reward/cider_d": 1,
    "advantage/mean": 0,
    "advantage/std": 2**0.5,
    "advantage/positive": 0.25,
    "advantage/flat": 0.5,
    "captions/length": 3,
    "captions/distinct_captions": 0.75,
    "captions/vocabulary": 4,
    "captions/repeated_ngrams": 1 / 12,
    "captions/dangling_endings": 0.25,
    "captions/novel_captions": 0.5,
}


def returning(outputs, base=Scripted):
    class Reinforced(base):
        def training_step(self, batch, batch_idx):
            return {"loss": super().training_step(batch, batch_idx), **outputs}

    return Reinforced()


@pytest.mark.parametrize(
    ("namespace", "base"), [(lightning.pytorch, Scripted), (pytorch_lightning, OldNamespaceScripted)]
)
def test_it_logs_the_first_step_and_then_every_nth(tmp_path, namespace, base):
    logger = namespace.loggers.CSVLogger(tmp_path, name="", version="")
    options = {"logger": logger, "log_every_n_steps": 2, "accumulate_grad_batches": 2}
    trainer = make_trainer(tmp_path, RewardMonitor({"x": ["A dog."]}), namespace=namespace, **options)
    trainer.fit(returning(OUTPUTS, base), loader(batch_size=1))
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert [row.pop("step") for row in rows] == ["0", "2", "4", "6"]
    assert {key.removeprefix("train/"): float(value) for key, value in rows[-1].items()} == pytest.approx(EXPECTED)


def test_token_ids_need_a_decoder(tmp_path):
    model = returning({"captions": torch.tensor([[[1, 0], [1, 1]]]), "rewards": torch.ones(1, 2)})
    with pytest.raises(TypeError, match="decode="):
        make_trainer(tmp_path, RewardMonitor()).fit(model, loader())
    monitor = RewardMonitor(metrics=["length"], decode=lambda rows: ["dog " * sum(row) for row in rows])
    make_trainer(tmp_path, monitor).fit(model, loader())
    assert monitor.last_values == {"train/reward/total": 1, "train/captions/length": 1.5}


def test_a_step_that_gives_nothing_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="RewardMonitor logged nothing"):
        make_trainer(tmp_path, RewardMonitor()).fit(Scripted(), loader())
    with pytest.raises(ValueError, match=r"\['bleu'\] need more"):
        RewardMonitor(metrics=["bleu"])


def test_each_part_s_share_is_its_weighted_spread_within_clips(tmp_path):
    first, second = torch.tensor([[0.0, 3.0], [9.0, 13.0]]), torch.tensor([[1.0, 1.0], [2.0, 2.5]])
    parts = {"first": first, "second": second, "watched": torch.tensor([[7.0, 1.0], [0.0, 5.0]])}
    monitor = RewardMonitor()
    make_trainer(tmp_path, monitor).fit(returning({"rewards": {"total": 3 * first - 10 * second, **parts}}), loader())
    shares = {key.rpartition("/")[2]: value for key, value in monitor.last_values.items() if "reward_share/" in key}
    assert shares == pytest.approx({"first": 15 / 20, "second": 5 / 20, "watched": 0}, abs=1e-6)


def test_a_run_can_stop_on_reward_hacking(tmp_path):
    options = {"mode": "max", "divergence_threshold": 0.8, "check_on_train_epoch_end": True}
    stopping = lightning.pytorch.callbacks.EarlyStopping("train/captions/distinct_captions", **options)
    trainer = make_trainer(tmp_path, RewardMonitor(), stopping, max_epochs=5)
    trainer.fit(returning(OUTPUTS), loader(), loader())
    assert (trainer.current_epoch, trainer.callback_metrics["train/captions/distinct_captions"]) == (1, 0.75)
