import shutil

import numpy as np
import pytest
import wandb
from lightning.pytorch.loggers import WandbLogger
from PIL import Image

from capmetrics_lightning import CaptionEvaluator
from tests.callbacks.scripted import REFERENCES, SAMPLES, Scripted, loader, make_ddp_trainer, make_trainer
from tests.support.wandb_run import OfflineRun


class WithFrames(Scripted):
    def validation_step(self, batch, batch_idx):
        greys = [20 * int(name.split("-")[1]) for name in batch["ids"]]
        videos = [np.full((5, 3, 200, 300), grey, dtype=np.uint8) for grey in greys]
        return {**super().validation_step(batch, batch_idx), "videos": videos}


def validate(rank, folder, model, samples=SAMPLES, **options):
    evaluator = CaptionEvaluator(REFERENCES, ["rouge_l"], table_rows=3, **options)
    logger = WandbLogger(save_dir=folder, offline=True)
    trainer = (make_trainer if rank is None else make_ddp_trainer)(folder, evaluator, logger=logger)
    try:
        trainer.validate(model, loader(samples), verbose=False)
    finally:
        wandb.finish()
    return evaluator.state_dict()


def previews(run):
    """The tables' media are staged for upload with their artifacts."""
    entries = [entry for entry in run.artifact_files if entry.path.endswith(".gif")]
    return [Image.open(entry.local_path) for entry in entries]


def test_frames_from_every_rank_are_shown_and_stay_out_of_checkpoints(tmp_path, two_ranks):
    for state in two_ranks.run(validate, tmp_path, WithFrames()):
        assert "preview" not in str(state)
    run = OfflineRun(tmp_path)
    rows = run.tables("val/followed_clips")[0] + run.tables("val/worst_clips")[0]
    assert all(row["preview"] for row in rows)
    shown = {image.convert("L").getpixel((0, 0)) for image in previews(run)}
    assert shown == {20 * int(row["id"].split("-")[1]) for row in rows}
    assert {image.size for image in previews(run)} == {(75, 50)}


def test_an_avi_is_shown_and_a_missing_video_only_warns(tmp_path, data):
    (tmp_path / "clips").mkdir()
    shutil.copy(data / "videos/j2Dhf-xFUxU_13_20.avi", tmp_path / "clips/clip-0-é.avi")
    with pytest.warns(UserWarning, match="could not make a preview of clip 'clip-1-é'"):
        validate(None, tmp_path, Scripted(), SAMPLES[:2], videos=tmp_path / "clips")
    run = OfflineRun(tmp_path)
    assert [bool(row["preview"]) for row in run.tables("val/followed_clips")[0]] == [True, False]
    assert {(image.format, image.n_frames, max(image.size)) for image in previews(run)} == {("GIF", 8, 160)}
