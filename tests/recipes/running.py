"""Running a recipe as a user would."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.warm import run_script

RECIPES = Path(__file__).parents[2] / "recipes"


def run_recipe(name, *arguments, folder, new_interpreter=False):
    """Return what the recipe prints. Lightning's ``ddp`` needs ``new_interpreter``, as it starts the script again."""
    # The recipe itself must keep W&B offline, and this process's W&B service would write into this process's folder.
    environment = {key: value for key, value in os.environ.items() if key not in ("WANDB_MODE", "WANDB_SERVICE")}
    if new_interpreter:
        command = [sys.executable, RECIPES / name, *map(str, arguments)]
        finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    else:
        finished = run_script(RECIPES / name, *arguments, folder=folder, environment=environment)
    assert finished.returncode == 0, finished.stderr[-4000:]
    return finished.stdout
