import json
from statistics import mean

from tests.recipes.running import run_recipe
from tests.recipes.tiny_models import save_language_model


def test_steps_of_trls_trainer_raise_the_reward(tmp_path):
    model = save_language_model(tmp_path / "model")
    run_recipe("grpo.py", "--model", model, "--steps", 20, "--learning-rate", 0.01, folder=tmp_path)
    log = json.loads((tmp_path / "runs/grpo/checkpoint-20/trainer_state.json").read_text())["log_history"]
    cider = [row["rewards/caption/cider_d"] for row in log]
    # Only the first step samples from the untrained model.
    assert mean(cider[-10:]) > 2 * cider[0]
    assert log[-1]["rewards/caption/mean"] > log[0]["rewards/caption/mean"]
    assert all(-1 <= row["rewards/caption/no_repetition"] <= 0 for row in log)
