"""``capmetrics prepare features`` for the metrics that are defined on images."""

import os
from pathlib import Path

import numpy as np
import pytest

from capmetrics_lightning import LEIC, VIFIDEL, CLIPEncoder, TIGEr, ViLBERTScore
from capmetrics_lightning.encoders import video
from capmetrics_lightning.encoders.detection import Detector
from capmetrics_lightning.encoders.joint.encoder import JointEncoder
from capmetrics_lightning.encoders.resnet import ResNetEncoder
from tests.support.clips import write_clip
from tests.support.picture_models import TINY_LEIC, TINY_RESNET, TINY_VILT
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_detr import TINY_DETR
from tests.support.word_vectors import SAMPLE_VECTORS

PREPARE = "prepare features videos --feature-cache cache"


@pytest.fixture(autouse=True)
def _files(run):
    Path("videos").mkdir()
    write_clip(Path("videos/v.mp4"), 5)
    np.savez("own.npz", v=np.ones((2, 16)))


def test_scoring_encodes_nothing_afterwards(run, monkeypatch):
    clip, detr, vectors, vilt, resnet = map(os.fspath, (TINY_CLIP, TINY_DETR, SAMPLE_VECTORS, TINY_VILT, TINY_RESNET))
    printed = run(
        f"{PREPARE} -m tiger,vifidel,vilbertscore,leic --clip-model {clip} --set vifidel.detector={detr} "
        f"--set vifidel.vectors={vectors} --set vilbertscore.model={vilt} --set leic.model={resnet}"
    ).stdout
    assert "1 clips" in printed
    metrics = [
        TIGEr(CLIPEncoder(clip, cache_dir="cache")),
        VIFIDEL(vectors, detector=Detector(detr, cache_dir="cache"), threshold=0.1),
        ViLBERTScore(JointEncoder(vilt, cache_dir="cache")),
        LEIC.load(TINY_LEIC, model=ResNetEncoder(resnet, cache_dir="cache")),
    ]
    monkeypatch.delattr(video.VideoEncoder, "_encode_clips")
    for metric in metrics:
        metric.encoder.shared.features._lasting.clear()
        assert metric.score(["a man"], [["a dog"]], ids=["v"], videos="videos")[metric.name].isfinite().all()


def test_it_is_an_error_where_nothing_would_be_encoded(run):
    given = f"-m tiger --clip-model {os.fspath(TINY_CLIP)} --set tiger.features=own.npz"
    assert "nothing to prepare" in run(f"{PREPARE} {given}", status=1).stderr
    for options in ("-m bleu", "-m leic --set leic.image_free=true", "-m tiger --set tiger.words=own.npz"):
        assert "applies to none" in run(f"{PREPARE} {options}", status=1).stderr
    assert not list(Path().rglob("*.safetensors"))


def test_a_metric_without_a_model_is_passed_over(run):
    run(f"{PREPARE} -m tiger,reo --clip-model {os.fspath(TINY_CLIP)} --set reo.words=own.npz")
    assert len(list(Path("cache").rglob("*.safetensors"))) == 1
