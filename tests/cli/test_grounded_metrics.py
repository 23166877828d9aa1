import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from capmetrics_lightning import REO, VIFIDEL, FAIEr, TIGEr, evaluate
from tests.support.samples import make_samples, predictions_and_references
from tests.support.spacy_models import require_pipeline
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_detr import TINY_DETR
from tests.support.word_vectors import SAMPLE_VECTORS

SAMPLES = make_samples(4)
CAPTIONS, REFERENCES = predictions_and_references(SAMPLES)


@pytest.fixture
def score(run):
    Path("images").mkdir()
    for sample in SAMPLES:
        Image.fromarray(sample["videos"][0].transpose(1, 2, 0)).save(f"images/{sample['ids']}.png")
    Path("captions.json").write_text(json.dumps(CAPTIONS))
    Path("refs.json").write_text(json.dumps(REFERENCES))
    return lambda *arguments: json.loads(run(f"score captions.json {' '.join(arguments)} --json").stdout)["corpus"]


def expected(*metrics):
    return pytest.approx(evaluate(CAPTIONS, REFERENCES, metrics, videos="images").corpus, rel=1e-5)


def test_models_options_and_the_cache_reach_the_metrics(score):
    clip, detr, vectors = map(os.fspath, (TINY_CLIP, TINY_DETR, SAMPLE_VECTORS))
    found = score(
        f"refs.json -m vifidel,tiger,reo --videos images --device cpu --clip-model {clip} --feature-cache cache",
        f"--set vifidel.detector={detr} --set vifidel.vectors={vectors} --set vifidel.threshold=0.3",
        f"--set tiger.detector={detr} --set reo.with_references=true --set encoder.batch_size=8",
    )
    vifidel = VIFIDEL(vectors, detector=detr, threshold=0.3)
    assert found == expected(vifidel, TIGEr(clip, detector=detr), REO(clip, with_references=True))
    assert len(list(Path("cache").rglob("*.safetensors"))) == 3 * len(SAMPLES)


def test_labels_and_features_need_no_videos(run, score):
    generator, labels = np.random.default_rng(0), {name: ["dog", "man"] for name in CAPTIONS}
    texts = {*CAPTIONS.values(), *(text for clip in REFERENCES.values() for text in clip)}
    regions = {name: generator.normal(size=(36, 1024)) for name in CAPTIONS}
    words = {text: generator.normal(size=(4, 1024)) for text in sorted(texts)}
    np.savez("regions.npz", **regions)
    np.savez("words.npz", **words)
    Path("labels.json").write_text(json.dumps(labels))
    options = (
        f"-m vifidel,tiger --set vifidel.labels=labels.json --set vifidel.vectors={os.fspath(SAMPLE_VECTORS)} "
        "--set tiger.features=regions.npz --set tiger.words=words.npz --set tiger.backbone=scan"
    )
    found = score("refs.json", options)
    assert list(found) == ["vifidel", "tiger"]
    tiger = TIGEr(features=regions, words=words, backbone="scan")
    assert found == expected(VIFIDEL(SAMPLE_VECTORS, labels=labels), tiger)
    for flag in ("--clip-model", "--feature-cache"):
        assert "applies to none" in run(f"score captions.json refs.json {options} {flag} x", status=1).stderr
    assert "needs references" in run(f"score captions.json {options}", status=1).stderr


def test_faier_is_fitted_and_scores(run, score):
    require_pipeline()
    detector = f"--set faier.detector={os.fspath(TINY_DETR)} --videos images"
    assert "capmetrics fit faier" in run(f"score captions.json -m faier {detector}", status=1).stderr
    run(f"fit faier refs.json -o faier.safetensors --epochs 1 --set faier.width=8 {detector}")
    found = score("-m faier --set faier.weights=faier.safetensors --videos images")
    assert found == expected(FAIEr.load("faier.safetensors"))
