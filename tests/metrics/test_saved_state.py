"""The ``state_dict`` of persistent metrics, as release 0.1 wrote it, with the scores that it gave."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

from capmetrics_lightning import BLEU
from capmetrics_lightning.scoring.registry import make_metric

RELEASED = json.loads(Path(__file__).with_name("states-v1.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_checkpoint_resumes(name):
    state = {
        f"metric.{key}": [torch.tensor(chunk, dtype=torch.uint8 if "texts" in key else torch.int64) for chunk in chunks]
        for key, chunks in RELEASED[name]["state"].items()
    }
    model = torch.nn.ModuleDict({"metric": make_metric(name)})
    model.load_state_dict({key: [] for key in state})
    model.load_state_dict(state)
    assert model["metric"].report().corpus == pytest.approx(RELEASED[name]["scores"], abs=1e-12)


def test_a_state_for_the_cpu_never_visits_the_device(monkeypatch):
    # Nothing can be read back from the meta device, which has no autocast either.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    metric = BLEU(compute_on_cpu=True).to("meta")
    metric.update(["a dog"], [["a dog runs"]])
    assert metric.report().corpus["bleu_1"] == pytest.approx(0.60653066)


def test_states_of_other_settings_load_only_if_they_hold_no_sample():
    other = BLEU(max_order=1)
    other.persistent(True)
    assert not BLEU().load_state_dict(other.state_dict()).unexpected_keys
    other.update(["a dog"], [["a dog"]])
    with pytest.raises(RuntimeError, match="Unexpected key"):
        BLEU().load_state_dict(other.state_dict())
