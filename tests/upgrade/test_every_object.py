"""Everything that each release can pickle, written by that release's own code from the repository's history."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from capmetrics_lightning import MetricReward, RougeN
from capmetrics_lightning.upgrade.checkpoint import upgrade_checkpoint
from tests.metrics.laws.table import make
from tests.support.samples import arguments, make_samples

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["8ae9aa4", "dda25e4"])
def test_it_scores_as_it_did(release, tmp_path, monkeypatch):
    archive = subprocess.run(["git", "archive", release], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "x"], input=archive, cwd=tmp_path, check=True)
    script, file = Path(__file__).with_name("write_every_object.txt").read_text(), tmp_path / "saved.pt"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, file], cwd=tmp_path, env=environment, check=True)

    assert upgrade_checkpoint(file)[1] == set()
    for name, parent in (("OwnRouge", RougeN), ("OwnReward", MetricReward)):
        monkeypatch.setattr(
            sys.modules["__main__"], name, type(name, (parent,), {"__module__": "__main__"}), raising=False
        )
    # It names the functions that the tests give as tokenizers and judges.
    saved, differences = torch.load(file, weights_only=False), {}
    for position, (name, metric, expected) in enumerate(saved["metrics"]):
        try:
            found = list(metric.evaluate(**arguments(make_samples(), type(metric))).corpus.values())
        except Exception as error:
            found = repr(error)
        is_revised = isinstance(found, list) and (metric.revision > 1 or metric.settings.get("design", 1) > 1)
        if found != pytest.approx(list(expected.values()), abs=1e-5, nan_ok=True) and not is_revised:
            differences[f"{position} {name}"] = found, expected
    assert differences == {}
    for reward, expected in saved["rewards"]:
        assert reward([["a dog runs"]], ["a"]).item() == pytest.approx(expected, abs=1e-5)
    (rouge, reward), (state, expected), resumed = saved["subclasses"], saved["state"], make("clip_score")
    assert rouge.score(["a"], [["a b"]])["rouge_1"].item() == 0.5
    assert reward([["two cats sleep</s>", "<answer>two cats sleep</answer> buy"]], ["b"]).eq(1).tolist() == [
        [True, False]
    ]
    resumed.load_state_dict(state)
    assert resumed.compute().item() == pytest.approx(expected, abs=1e-5)
    evaluator, writer, monitor, judgments, *later = saved["others"]
    assert evaluator.state_key == "CaptionEvaluator{'prefix': 'beam', 'metrics': ['cider_d', 'rouge_l']}"
    assert (writer._format, monitor.last_values, judgments.rated[0].caption) == ("plain", {}, "a dog")
    if later:
        judge, callback, compute_metrics, hooks, answer_format, letters = later
        assert judge.signature["request"] == '{"max_tokens": 1024, "seed": 0, "temperature": 0.0}'
        assert (callback.last_report, compute_metrics.last_report) == (None, None)
        assert hooks.aggregation("bleu_1")([{"pred": "a dog", "answer": ["a dog"]}]) == pytest.approx(1)
        assert answer_format([["<think>Hm.</think><final>A dog.</final>"]], ["a"]).item() == 1
        assert letters.evaluate(["cat"]).corpus == {"letters": 3}
