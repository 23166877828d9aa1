"""ViLBERTScore, UMIC and LEIC from files to scores, by the command and in training."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from capmetrics_lightning import LEIC, UMIC, CaptionEvaluator, ViLBERTScore, evaluate
from tests.callbacks.scripted import Scripted, loader, make_trainer
from tests.support.clips import write_clip
from tests.support.picture_models import TINY_LEIC, TINY_RESNET, TINY_UMIC, TINY_VILT, tagging_by_length
from tests.support.trained_clip import SCENES

CLIPS = {f"clip{number}": scene for number, scene in enumerate(SCENES[::4])}
TRAINING = {name: [scene.caption(0), scene.caption(1)] for name, scene in CLIPS.items()}
REFERENCES = {name: [scene.caption(2)] for name, scene in CLIPS.items()}
CAPTIONS = {name: f"a {scene.colour} bar" for name, scene in CLIPS.items()}


@pytest.fixture(autouse=True)
def files(run):
    Path("videos").mkdir()
    for name, scene in CLIPS.items():
        write_clip(f"videos/{name}.mp4", scene.frames(np.random.default_rng(0)).permute(0, 2, 3, 1).numpy())
    for name, content in (("train", TRAINING), ("refs", REFERENCES), ("captions", CAPTIONS)):
        Path(f"{name}.json").write_text(json.dumps(content))


def corpus(result):
    return json.loads(result.stdout)["corpus"]


def advice(result):
    return " ".join(result.output.partition("Score with:")[2].split())


def in_python(*metrics, videos="videos"):
    return pytest.approx(evaluate(CAPTIONS, REFERENCES, metrics, videos=videos).corpus, abs=1e-6)


def test_image_free_leic_is_fitted_and_scores_without_videos(run):
    options = "--set leic.image_free=true --set leic.width=4 --set leic.vectors=none"
    fitted = run(f"fit leic train.json --machine-captions captions.json --epochs 2 -o leic.safetensors {options}")
    scored = run(f"score captions.json refs.json --json {advice(fitted)}")
    metric = LEIC(image_free=True, width=4, vectors=None).fit(TRAINING, machine_captions=CAPTIONS, epochs=2)
    assert corpus(scored) == in_python(metric, videos=None)
    weights_alone = "score captions.json refs.json --json -m leic --set leic.weights=leic.safetensors"
    assert corpus(run(weights_alone)) == corpus(scored)
    assert "fitted with width=4" in run(f"{weights_alone} --set leic.width=5", status=1).stderr


def test_leic_is_fitted_on_videos_with_cached_features(run):
    options = f"--set leic.model={os.fspath(TINY_RESNET)} --set leic.width=4 --set leic.vectors=none"
    fitted = run(f"fit leic train.json --videos videos --feature-cache cache --epochs 2 -o leic.safetensors {options}")
    scored = run(f"score captions.json refs.json --videos videos --json {advice(fitted)}")
    assert corpus(scored) == in_python(LEIC.load("leic.safetensors"))
    assert len(list(Path("cache").rglob("*.safetensors"))) == len(CLIPS)


def test_umic_refuses_until_it_is_fitted_or_its_matching_head_is_named(run):
    options = f"--videos videos --set umic.model={os.fspath(TINY_VILT)}"
    assert "capmetrics fit umic" in run(f"score captions.json --metrics umic {options}", status=1).output
    scored = run(f"score captions.json --json --metrics umic {options} --set umic.matching_head=true")
    assert corpus(scored) == in_python(UMIC(TINY_VILT, matching_head=True))
    with tagging_by_length():
        fitted = run(f"fit umic train.json --learning-rate 0.001 -o umic.safetensors {options}")
    scored = run(f"score captions.json --videos videos --json {advice(fitted)}")
    assert corpus(scored) == in_python(UMIC.load("umic.safetensors"))


def test_vilbertscore_takes_the_encoders_options(run):
    options = f"--set vilbertscore.model={os.fspath(TINY_VILT)} --set encoder.batch_size=1 --feature-cache cache"
    scored = run(f"score captions.json refs.json --videos videos --json --metrics vilbertscore {options}")
    assert corpus(scored) == in_python(ViLBERTScore(TINY_VILT))


def test_the_authors_features_give_the_bare_keys_without_videos(run):
    states = {f"{name}\t{CAPTIONS[name]}": np.array([[3.0, 4.0]]) for name in CLIPS}
    save_file(states | {f"{name}\t{REFERENCES[name][0]}": np.eye(2) for name in CLIPS}, "states.safetensors")
    np.savez("pooled.npz", head=np.array([1.0, -1.0, 1.0]), **{name: rows[0] for name, rows in states.items()})
    options = "--set vilbertscore.features=states.safetensors --set umic.features=pooled.npz"
    claims = "--set vilbertscore.backbone=vilbert --set umic.backbone=umic"
    scored = run(f"score captions.json refs.json --json --metrics vilbertscore,umic {options} {claims}")
    expected = {"vilbertscore": 2 * 0.8 * 0.7 / 1.5, "vilbertscore_precision": 0.8, "vilbertscore_recall": 0.7}
    assert corpus(scored) == pytest.approx({**expected, "umic": 0.5})


def test_the_callback_logs_all_three(tmp_path):
    metrics = [ViLBERTScore(TINY_VILT), UMIC.load(TINY_UMIC), LEIC.load(TINY_LEIC)]
    # The critic must know most words.
    captions, references = dict.fromkeys(CLIPS, "a dog runs"), dict.fromkeys(CLIPS, ("a man rides a bike",))
    samples = [{"ids": name, "captions": caption} for name, caption in captions.items()]
    trainer = make_trainer(tmp_path, CaptionEvaluator(references, metrics, videos="videos"), precision="bf16-true")
    (logged,) = trainer.validate(Scripted(), loader(samples, batch_size=3), verbose=False)
    expected = pytest.approx(evaluate(captions, references, metrics, videos="videos").corpus, abs=1e-6)
    assert {key: logged[f"val/{key}"] for metric in metrics for key in metric.result_keys} == expected
