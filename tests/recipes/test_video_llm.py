import json
import runpy
import shutil
import sys
from unittest import mock

import pytest
import transformers
from PIL import Image

from capmetrics_lightning import References, Report, TRLReward, read_frames
from tests.recipes.running import RECIPES
from tests.recipes.tiny_models import vision_chat_model
from tests.support.clips import write_clip
from tests.support.datasets import msrvtt_test
from tests.support.samples import video
from tests.support.text_models import require_model
from tests.support.tiny_siglip import save_siglip

SMALL = ["--frames", "2", "--batch-size", "2", "--grpo-steps", "2", "--metrics", "rouge_l", "cider_d"]


def run_in_this_process(*arguments):
    with mock.patch.object(sys, "argv", ["video_llm.py", *arguments]):
        runpy.run_path(str(RECIPES / "video_llm.py"), run_name="__main__")


def check_stages(folder, ids, printed):
    """Return the last report of each stage, and the mean SigLIP reward of the last samples."""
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
    return reports, state["log_history"][-1]["eval_rewards/caption/siglip"]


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
    options += ["--siglip", str(save_siglip(tmp_path / "siglip"))]
    run_in_this_process("media", "r.json", "r.json", *SMALL, *options)
    (tuned, _), cosine = check_stages(tmp_path, references, capsys.readouterr().out)
    assert 0 < abs(cosine) < 1
    assert tuned.captions == {name: captions[0] for name, captions in references.items()}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_smolvlm_on_a_real_clip_and_a_real_image(tmp_path, data, monkeypatch, capsys):
    require_model("HuggingFaceTB/SmolVLM-256M-Instruct")
    siglip = require_model("google/siglip-base-patch16-224")
    (tmp_path / "media").mkdir()
    shutil.copy(data / "videos/video7966.mp4", tmp_path / "media")
    shutil.copy(data / "images/tiny_coco/val2017/000000397133.jpg", tmp_path / "media")
    coco = References.load(data / "images/tiny_coco/captions_val2017.json")
    references = {"video7966": msrvtt_test(data)[1]["video7966"], "397133": list(coco[397133])}
    (tmp_path / "val.json").write_text(json.dumps(references))
    (tmp_path / "train.json").write_text(json.dumps({name: texts[:1] for name, texts in references.items()}))
    options = [*SMALL, "--epochs", "1", "--max-tokens", "12"]
    monkeypatch.chdir(tmp_path)
    with mock.patch.object(TRLReward, "__call__", autospec=True, side_effect=TRLReward.__call__) as reward:
        run_in_this_process("media", "train.json", "val.json", *options)
    reports, cosine = check_stages(tmp_path, references, capsys.readouterr().out)
    samples = [messages[0]["content"].strip().lower() for messages in reward.call_args.kwargs["completions"]]
    frames = list(read_frames("media/video7966.mp4", 2))
    inputs = transformers.AutoProcessor.from_pretrained(siglip)(text=samples, images=frames, padding="max_length")
    plain = transformers.AutoModel.from_pretrained(siglip)(**inputs.convert_to_tensors("pt"))
    clip = plain.image_embeds.mean(0)
    # transformers resizes tensors a little differently from Pillow.
    assert cosine == pytest.approx((plain.text_embeds @ clip / clip.norm()).mean().item(), abs=2e-3)
    for report in reports:
        assert "kitchen" in report.captions["397133"].lower()
        assert not any("Describe" in caption or "<" in caption for caption in report.captions.values())
