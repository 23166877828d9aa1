import json

import numpy as np
import pytest

from capmetrics_lightning import Report
from tests.recipes.running import run_recipe
from tests.support.clips import write_clip
from tests.support.requirements import require_data
from tests.support.tiny_siglip import save_siglip
from tests.support.wandb_run import OfflineRun

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
STAGES = ("cross_entropy", "self_critical")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "videos").mkdir()
    references = {}
    for number in range(25):
        colour = list(COLOURS)[number % 3]
        write_clip(tmp_path / f"videos/video{number}.mp4", np.full((4, 32, 32, 3), COLOURS[colour], dtype=np.uint8))
        references[f"video{number}"] = [f"A man paints a {colour} wall.", f"a {colour} wall"]
    (tmp_path / "captions.json").write_text(json.dumps(references))
    save_siglip(tmp_path / "siglip")
    return tmp_path


def reports(folder):
    return [Report.load(folder / f"out/{stage}.report.json") for stage in STAGES]


@pytest.mark.parametrize(("devices", "rewards"), [(1, ["cider_d", "siglip"]), (2, ["cider_d"])])
def test_both_stages_learn_the_colour_of_held_out_clips(project, devices, rewards):
    options = "--siglip", "siglip", "--epochs", 12, 1, "--output", "out", "--devices", devices, "--reward", *rewards
    run_recipe("msrvtt.py", "videos", "captions.json", *options, folder=project, new_interpreter=devices > 1)
    for report in reports(project):
        named = {name: set(caption.split()) & set(COLOURS) for name, caption in report.captions.items()}
        assert named == {f"video{number}": {list(COLOURS)[number % 3]} for number in range(20, 25)}
    run = OfflineRun(project / "out")
    assert run.values("train/reward/cider_d" if len(rewards) > 1 else "train/reward/total")[0] > 0
    assert bool(run.values("train/reward_share/siglip")) == ("siglip" in rewards)
    assert any(entry.path.endswith(".gif") for entry in run.artifact_files)


@pytest.mark.slow
def test_the_default_run_on_real_clips(tmp_path):
    data = require_data() / "msrvtt"
    files = data / "clips", data / "test_videodatainfo.json.zip", "--features", data / "siglip_frames.safetensors"
    run_recipe("msrvtt.py", *files, "--output", "out", folder=tmp_path, new_interpreter=True)
    before, after = reports(tmp_path)
    assert len(before.captions) == len(after.captions) == 200
    assert 0.34 <= before.corpus["cider_d"] <= after.corpus["cider_d"] - 0.03
