import pytest

from tests.recipes.running import run_recipe
from tests.support.wandb_run import OfflineRun


@pytest.mark.parametrize(
    ("reward", "baseline", "parts"),
    [
        ("mix", "greedy", {"cider_d", "clip_score"}),
        pytest.param("cider", "group", {"cider_d"}, marks=pytest.mark.slow),
    ],
)
def test_both_stages_run_and_the_reward_is_monitored(tmp_path, reward, baseline, parts):
    run_recipe("self_critical.py", "--reward", reward, "--baseline", baseline, "--epochs", 1, 1, folder=tmp_path)
    run = OfflineRun(tmp_path)
    keys = {key for row in run.history for key in row}
    assert {key.removeprefix("train/reward/") for key in keys if key.startswith("train/reward/")} == {"total", *parts}
    assert ("train/reward_share/cider_d" in keys) == (len(parts) > 1)
    assert {"train/advantage/flat", "train/captions/dangling_endings", "train/captions/novel_captions"} <= keys
    assert run.values("val/self_critical/cider_d") != run.values("val/cross_entropy/cider_d")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(("reward", "key"), [("cider", "cider_d"), ("clip", "clip_score")])
def test_the_stage_raises_its_own_score_on_held_out_clips(tmp_path, reward, key, seed):
    run_recipe("self_critical.py", "--reward", reward, "--seed", seed, folder=tmp_path)
    run = OfflineRun(tmp_path)
    assert run.values(f"val/self_critical/{key}")[-1] > run.values(f"val/cross_entropy/{key}")[-1]
