import pytest

from tests.recipes.running import run_recipe
from tests.support.wandb_run import OfflineRun


@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_cider_rises_and_reaches_wandb(tmp_path, devices):
    printed = run_recipe("quickstart.py", "--devices", devices, folder=tmp_path, new_interpreter=True)
    run = OfflineRun(tmp_path)
    scores = run.values("val/cider_d")
    assert len(scores) == 8
    assert scores[-1] > scores[0] + 1
    assert f"cider_d {scores[-1]:.3f}" in printed
    assert run.values("val/clips/scored") == [255] * 8
    assert len(list(tmp_path.glob("runs/capmetrics-quickstart/*/captions/*.report.json"))) == 8
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
