import csv

import numpy as np
import pytest

from capmetrics_lightning import Report
from tests.recipes.running import RECIPES, run_recipe
from tests.recipes.tiny_models import save_image_model, save_language_model
from tests.support.clips import write_clip
from tests.support.wandb_run import OfflineRun

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}
TWO_CPU_PROCESSES = [
    "--trainer.accelerator=cpu",
    "--trainer.devices=2",
    "--trainer.num_nodes=1",
    "--trainer.precision=32-true",
]


@pytest.fixture
def project(tmp_path):
    """Clips of one colour each, an annotation file with splits, and two tiny models."""
    (tmp_path / "videos").mkdir()
    rows = []
    for number in range(21):
        colour = list(COLOURS)[number % 2]
        write_clip(tmp_path / f"videos/v{number}.mp4", np.full((4, 32, 32, 3), COLOURS[colour], dtype=np.uint8))
        split = "train" if number < 16 else "val"
        rows += [(f"v{number}", split, caption) for caption in (f"a {colour} square moves", f"a {colour} square")]
    with (tmp_path / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("video_id", "split", "caption"), *rows])
    save_image_model(tmp_path / "encoder")
    save_language_model(tmp_path / "decoder")
    return tmp_path


def run_stage(project, stage, hardware, *options):
    configs = [f"--config={RECIPES}/finetune/{name}.yaml" for name in (stage, hardware)]
    data = ["--data.videos=videos", "--data.annotations=captions.csv", "--data.batch_size=4", "--data.num_workers=0"]
    model = ["--model.encoder=encoder", "--model.decoder=decoder", "--model.max_length=6"]
    (project / stage).mkdir()
    run_recipe(
        "finetune/finetune.py",
        "fit",
        *configs,
        *data,
        *model,
        f"--trainer.logger.save_dir={stage}",
        *options,
        folder=project,
        new_interpreter=hardware != "one_device",
    )
    return OfflineRun(project / stage)


@pytest.mark.parametrize(
    ("hardware", "options"),
    [
        ("one_device", []),
        pytest.param("several_gpus", TWO_CPU_PROCESSES, marks=pytest.mark.slow),
        pytest.param("several_nodes", TWO_CPU_PROCESSES, marks=pytest.mark.slow),
    ],
)
def test_both_stages_learn_to_name_the_colour(project, hardware, options):
    first = run_stage(
        project, "cross_entropy", hardware, "--model.learning_rate=0.005", "--trainer.max_epochs=20", *options
    )
    assert max(first.values("val/cider_d")) > 3
    weights = "--model.weights=runs/cross_entropy/best.ckpt"
    second = run_stage(project, "self_critical", hardware, weights, "--trainer.max_epochs=1", *options)
    assert second.values("train/reward/total")[0] > 0
    (report,) = project.glob("runs/self_critical/captions/*.report.json")
    colours = {name: caption.split()[1] for name, caption in Report.load(report).captions.items()}
    assert colours == {f"v{number}": list(COLOURS)[number % 2] for number in range(16, 21)}
