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
