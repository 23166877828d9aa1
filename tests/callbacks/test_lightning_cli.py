import json
import sys

import pytest
from lightning.pytorch.cli import LightningCLI

from capmetrics_lightning import CIDErD, evaluate
from tests.callbacks.scripted import REFERENCES, SAMPLES, Scripted, loader
from tests.support.samples import predictions_and_references

CONFIG = """
trainer:
  accelerator: cpu
  logger: false
  callbacks:
    - class_path: capmetrics_lightning.CaptionEvaluator
      init_args:
        references: {references}
        generate: caption
        every_n_epochs: {{narrow: 2}}
        output_dir: scores
        metrics:
          - bleu
          - class_path: capmetrics_lightning.CIDErD
            init_args: {{name: narrow, sigma: 1.0, tokenizer: none}}
"""


class WithData(Scripted):
    def __init__(self):
        super().__init__()

    def val_dataloader(self):
        return loader()


@pytest.mark.parametrize("references", [None, REFERENCES, [REFERENCES]])
def test_the_callback_can_be_written_in_yaml(tmp_path, monkeypatch, references):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    (tmp_path / "run.yaml").write_text(CONFIG.format(references=json.dumps(references)))
    cli = LightningCLI(WithData, args=["validate", "--config", "run.yaml"], seed_everything_default=False)
    metrics = ["bleu", CIDErD(name="narrow", sigma=1.0, tokenizer="none")]
    assert cli.trainer.callbacks[0].last_report == evaluate(*predictions_and_references(SAMPLES), metrics)
    assert len(list(tmp_path.glob("scores/*.json"))) == 2
    assert "narrow" in (tmp_path / "config.yaml").read_text()
