import json
import runpy
import shutil
import sys

import pytest
from PIL import Image

from capmetrics_lightning import References, Report
from tests.recipes.running import RECIPES, run_recipe
from tests.recipes.tiny_models import vision_chat_model
from tests.support.clips import write_clip
from tests.support.datasets import msrvtt_test
from tests.support.samples import video
from tests.support.text_models import require_model

SMALL = ["--frames", "2", "--batch-size", "2", "--grpo-steps", "2", "--metrics", "rouge_l", "cider_d"]


def check_stages(folder, ids, printed):
    """Return the last report of each stage."""
    reports = []
    for stage in ("sft", "grpo"):
        saved = list(map(Report.load, sorted(folder.glob(f"runs/video_llm/{stage}/captions/*.report.json"))))
        assert all(set(report.captions) == set(ids) for report in saved)
        best = max(saved, key=lambda report: report.corpus["cider_d"])
        assert f"CIDEr-D {best.corpus['cider_d']:.4f} in runs/video_llm/{stage}/checkpoint-{best.step}" in printed
        reports.append(saved[-1])
    state = json.loads((folder / "runs/video_llm/grpo/checkpoint-2/trainer_state.json").read_text())
    assert state["log_history"][-1]["eval_cider_d"] == reports[-1].corpus["cider_d"]
    assert "eval_rewards/caption/rouge_l" in state["log_history"][-1]
    return reports


def test_a_tiny_model_learns_the_captions_of_a_video_and_an_image(tmp_path, monkeypatch, capsys):
    for part in vision_chat_model():
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "media").mkdir()
    write_clip(tmp_path / "media/clip.mp4", 4)
    Image.fromarray(video(0, 0)[0].transpose(1, 2, 0)).save(tmp_path / "media/007.png")
    references = {"clip": ["a red ring moves left"] * 20, "7": ["a blue square moves right"] * 20}
    (tmp_path / "r.json").write_text(json.dumps(references))
    monkeypatch.chdir(tmp_path)
    options = ["--model", "model", "--prompt", "a", "--max-tokens", "8", "--learning-rate", "0.01", "--epochs", "2"]
    monkeypatch.setattr(sys, "argv", ["video_llm.py", "media", "r.json", "r.json", *SMALL, *options])
    runpy.run_path(str(RECIPES / "video_llm.py"), run_name="__main__")
    tuned, _ = check_stages(tmp_path, references, capsys.readouterr().out)
    assert tuned.captions == {name: captions[0] for name, captions in references.items()}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_smolvlm_on_a_real_clip_and_a_real_image(tmp_path, data):
    require_model("HuggingFaceTB/SmolVLM-256M-Instruct")
    (tmp_path / "media").mkdir()
    shutil.copy(data / "videos/video7966.mp4", tmp_path / "media")
    shutil.copy(data / "images/tiny_coco/val2017/000000397133.jpg", tmp_path / "media")
    coco = References.load(data / "images/tiny_coco/captions_val2017.json")
    references = {"video7966": msrvtt_test(data)[1]["video7966"], "397133": list(coco[397133])}
    (tmp_path / "val.json").write_text(json.dumps(references))
    (tmp_path / "train.json").write_text(json.dumps({name: texts[:1] for name, texts in references.items()}))
    options = [*SMALL, "--epochs", 1, "--max-tokens", 12]
    printed = run_recipe(
        "video_llm.py", "media", "train.json", "val.json", *options, folder=tmp_path, new_interpreter=True
    )
    for report in check_stages(tmp_path, references, printed):
        assert "kitchen" in report.captions["397133"].lower()
        assert not any("Describe" in caption or "<" in caption for caption in report.captions.values())
