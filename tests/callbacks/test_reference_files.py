import json
import sys

import pytest
from lightning.pytorch.cli import LightningCLI

from capmetrics_lightning import CaptionEvaluator, CLIPScore, evaluate
from tests.callbacks.scripted import METRICS, REFERENCES, Scripted, expected_report, loader, make_trainer
from tests.callbacks.test_lightning_cli import WithData
from tests.data.formats.layouts import TIMED_LAYOUTS
from tests.support.clips import write_clip
from tests.support.tiny_clip import TINY_CLIP

CONFIG = """
trainer:
  accelerator: cpu
  logger: false
  callbacks:
    - class_path: capmetrics_lightning.CaptionEvaluator
      init_args: {{references: {references}, metrics: {metrics}}}
    - class_path: capmetrics_lightning.CaptionWriter
      init_args: {{path: submission.json, format: plain}}
"""


@pytest.mark.parametrize("references", ["references.json", "[references.json]"])
def test_yaml_names_a_file_whose_other_splits_change_nothing(tmp_path, monkeypatch, references):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    (tmp_path / "references.json").write_text(json.dumps({"train": {"other": ["a man runs"]}, "val": REFERENCES}))
    (tmp_path / "run.yaml").write_text(CONFIG.format(references=references, metrics=METRICS))
    cli = LightningCLI(WithData, args=["validate", "--config", "run.yaml"], seed_everything_default=False)
    assert cli.trainer.callbacks[0].last_report == expected_report()


def test_timed_references_find_their_stretch_of_video(tmp_path):
    path = tmp_path / "events.json"
    path.write_text(TIMED_LAYOUTS["activitynet"])
    write_clip(tmp_path / "v.mp4", 100, fps=10)
    captions, metrics = {"v_0": "a dog", "v_1": "a cat"}, [CLIPScore(TINY_CLIP)]
    evaluator = CaptionEvaluator(path, metrics, videos=tmp_path)
    samples = [{"ids": name, "captions": caption} for name, caption in captions.items()]
    make_trainer(tmp_path, evaluator).validate(Scripted(), loader(samples), verbose=False)
    assert evaluator.last_report.corpus == pytest.approx(evaluate(captions, path, metrics, videos=tmp_path).corpus)
