import sys

from lightning.pytorch.cli import LightningCLI

from capmetrics_lightning import MetricReward, Report, confidence_intervals
from tests.callbacks.scripted import Scripted, loader

CONFIG = """
trainer:
  accelerator: cpu
  logger: false
  callbacks:
    - class_path: capmetrics_lightning.CaptionEvaluator
      init_args:
        generate: caption
        metrics:
          - tests.metrics.contract.lab:shared_words
          - tests.metrics.contract.lab:sizes
          - {class_path: tests.metrics.contract.lab.Letters, init_args: {scale: 2}}
"""


class WithData(Scripted):
    def __init__(self):
        super().__init__()

    def val_dataloader(self):
        return loader([{"ids": clip, "captions": "a dog", "references": ["a dog runs"]} for clip in range(100)], 32)


def test_metrics_from_outside_are_named_in_yaml_logged_saved_and_resampled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    (tmp_path / "run.yaml").write_text(CONFIG)
    trainer = LightningCLI(WithData, args=["validate", "--config", "run.yaml"], seed_everything_default=False).trainer
    expected = {"shared_words": 2, "words": 2, "spaces": 1, "letters": 2 * 5 / 10}
    assert {key: trainer.callback_metrics[f"val/{key}"] for key in expected} == expected
    trainer.callbacks[0].last_report.save("report.json")
    assert {key: found.low for key, found in confidence_intervals(Report.load("report.json")).items()} == expected


def test_they_are_rewards_too():
    for name, expected in {"shared_words": [2, 0], "Letters": [5 / 10, 4 / 10]}.items():
        reward = MetricReward(f"tests.metrics.contract.lab:{name}", {"x": ["a dog runs"]})
        assert reward([["a dog", "cats"]], ["x"]).tolist() == [expected]
