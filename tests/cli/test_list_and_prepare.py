import json
import os
from pathlib import Path

import pytest

from capmetrics_lightning import CLIPScore, DocumentFrequencies, evaluate
from capmetrics_lightning.encoders import video
from capmetrics_lightning.kernels import compiled
from capmetrics_lightning.kernels.meteor.statistics import fill_statistics
from capmetrics_lightning.scoring.names import METRICS
from tests.data.formats.layouts import TIMED_LAYOUTS
from tests.support.clips import write_clip
from tests.support.tiny_clip import TINY_CLIP


def test_listing_builds_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    listed = json.loads(run("list --json").stdout)["metrics"]
    assert list(listed) == list(METRICS)
    assert listed["bleu"] == {
        "needs": ["references"],
        "ready": True,
        "status": "ready",
        "note": "",
        "group": "Start here",
    }
    assert "prepare meteor" in listed["meteor"]["note"]
    assert (listed["clip_score"]["needs"], listed["clip_score"]["ready"]) == (["videos"], False)
    assert (listed["clip_score"]["status"], listed["pac_score"]["status"]) == ("needs a download", "needs an option")
    assert not (tmp_path / "cache").exists()


def test_the_list_fits_a_terminal_and_starts_with_what_most_users_need(run):
    shown = run("list").stdout
    assert max(map(len, shown.splitlines())) <= 100
    assert "pac_score.checkpoint=FILE" in shown
    places = [shown.index(text) for text in ("\nvisual_fidelity", "\nsoda_c", "Reproductions", "\ntiger")]
    assert places == sorted(places)


def test_a_missing_package_is_no_missing_download(run, monkeypatch):
    monkeypatch.setattr("capmetrics_lightning.scoring.requirements.find_spec", lambda name: None)
    assert json.loads(run("list --json").stdout)["metrics"]["fidelity"]["status"] == "not installed"


def test_meteor(run):
    run("prepare meteor")
    assert json.loads(run("list --json").stdout)["metrics"]["meteor"]["note"] == ""


def test_meteor_is_not_called_ready_if_its_code_cannot_be_kept(run, monkeypatch):
    run("prepare meteor")
    monkeypatch.setattr(fill_statistics, "dispatcher", None)
    monkeypatch.setattr(compiled, "cache_directory", lambda: Path("refs.json"))
    assert "Cannot use the compiled code" in run("prepare meteor", status=1).stderr


def test_frequencies_let_one_caption_be_scored(run):
    run("prepare frequencies refs.json -o table")
    assert DocumentFrequencies.load("table").documents == 100
    Path("one.json").write_text('{"v1": "a dog runs to tree1"}')
    line = "score one.json refs.json --intersect -m cider_d --json"
    assert "--set cider_d.frequencies=coco-val" in run(line, status=1).stderr
    assert "--set cider_r.frequencies=coco-val, or" in run(line.replace("cider_d", "cider_r"), status=1).stderr
    assert json.loads(run(line, "--set", "cider_d.frequencies=table").stdout)["corpus"] == pytest.approx(
        {"cider_d": 10}
    )


def test_scoring_decodes_nothing_after_features_are_prepared(run, monkeypatch):
    Path("videos").mkdir()
    write_clip(Path("videos/v.mp4"), 100, fps=10)
    for name in ("events.json", "predicted.json"):
        Path(name).write_text(TIMED_LAYOUTS["activitynet"])
    model = ["--clip-model", os.fspath(TINY_CLIP), "--feature-cache", "features"]
    assert "2 clips" in run("prepare features videos events.json", *model).stdout
    metric = CLIPScore(TINY_CLIP)
    expected = evaluate("predicted.json", "events.json", metric, videos="videos").corpus
    metric.encoder.shared.features._lasting.clear()
    with monkeypatch.context() as patch:
        patch.delattr(video, "prefetch")
        result = run("score predicted.json events.json -m clip_score --videos videos --json", *model)
    assert json.loads(result.stdout)["corpus"] == pytest.approx(expected)
    Path("videos/broken.mp4").write_bytes(b"not a video")
    assert "1 of 2 clips cannot be read" in run("prepare features videos", *model, status=1).stderr
