"""Held-out scores of recipes/self_critical.py over three seeds: python -m benchmarks.self_critical_curves

It prints the table of docs/rewards.md and draws docs/self-critical.png.
"""

import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from tests.recipes.running import run_recipe
from tests.support.wandb_run import OfflineRun

SEEDS = (0, 1, 2)
REWARDS = {"cider": ("cider_d", "CIDEr-D"), "clip": ("clip_score", "CLIP-S")}


def main() -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    print("| Reward | Score | " + " | ".join(f"Seed {seed}" for seed in SEEDS) + " |\n|---|---|" + "---|" * len(SEEDS))
    for axes, (reward, (own_key, title)) in zip(figure.subplots(1, len(REWARDS)), REWARDS.items(), strict=True):
        changes: dict[str, list[str]] = {own_key: [], "cider_d": []}
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                run_recipe("self_critical.py", "--reward", reward, "--seed", seed, folder=folder)
                run = OfflineRun(folder)
            stages = {
                key: [run.values(f"val/{stage}/{key}") for stage in ("cross_entropy", "self_critical")]
                for key in changes
            }
            for key, (before, after) in stages.items():
                changes[key].append(f"{before[-1]:.2f} → {after[-1]:.2f}")
            before, after = stages[own_key]
            axes.plot(range(1, len(before + after) + 1), before + after, marker=".", label=f"seed {seed}")
        axes.axvspan(len(before), len(before + after), color="0.93", zorder=0, label="self-critical stage")
        axes.set(title=f"Reward: {title}", xlabel="epoch", ylabel=f"held-out {title}")
        axes.legend(frameon=False, loc="lower right")
        for key, cells in changes.items():
            print(f"| {title} | `{key}` | {' | '.join(cells)} |", flush=True)
    figure.savefig(Path(__file__).parents[1] / "docs/self-critical.png", dpi=100)


if __name__ == "__main__":
    main()
