"""The authors' own values. They need the published weights, and skip where those cannot be had."""

import os
import re
from pathlib import Path

import pytest

from capmetrics_lightning import CLIPEncoder, CLIPScore, EMScore, PACScore, RefCLIPScore, evaluate
from tests.support.clips import write_clip
from tests.support.datasets import read_json

pytestmark = pytest.mark.slow

# Figures 6 and 7 of Inácio and Lopes (2023), which print two decimals.
SURVEY_EMSCORES = [
    ("video7966", "a guy slices a potato", 0.31),
    ("video7966", "a man shows how to thinly slice potatoes", 0.35),
    ("video7966", "potatoes are slicing the man", 0.32),
    ("video7966", "this is a video of a potato and a man", 0.29),
    ("video5344", "an obese man is wearing a red sweater", 0.29),
    ("video5344", "a male showing off his food while another male provides commentary", 0.22),
    ("video5344", "this is a video of a man watching TV", 0.26),
]
# The authors ran in half precision, which moves the fourth decimal.
FOUR_DECIMALS, TWO_DECIMALS = 1e-3, 6e-3


@pytest.fixture(scope="module", params=["ViT-B-32:openai", "openai/clip-vit-base-patch32"])
def encoder(request):
    try:
        return CLIPEncoder(request.param)
    except OSError:
        pytest.skip(f"needs the weights of {request.param}")


def example_scores(folder, captions, metrics):
    predictions, references = read_json(folder / f"{captions}_captions.json"), read_json(folder / "refs.json")
    return list(evaluate(predictions, references, metrics, videos=folder / "images").corpus.values())


@pytest.mark.parametrize(("captions", "published"), [("good", [0.8584, 0.8450]), ("bad", [0.7153, 0.7253])])
def test_clip_score_on_its_authors_example(captions, published, encoder, data):
    found = example_scores(data / "images/clipscore_example", captions, [CLIPScore(encoder), RefCLIPScore(encoder)])
    assert found == pytest.approx(published, abs=FOUR_DECIMALS)


def test_clip_score_in_the_surveys_figure_5(encoder, data):
    captions = ["a man in a blue shirt and black pants is working out in a gym", "a person is mopping the gym floor"]
    found = CLIPScore(encoder).score(captions, videos=[data / "survey/gym.jpg"] * 2)
    assert found["clip_score"].tolist() == pytest.approx([0.69, 0.74], abs=TWO_DECIMALS)


def test_emscore_in_the_surveys_figures_6_and_7(encoder, data):
    ids, captions, published = zip(*SURVEY_EMSCORES, strict=True)
    found = EMScore(encoder, idf="words").score(captions, ids=ids, videos=data / "videos")
    assert found["emscore"].tolist() == pytest.approx(published, abs=TWO_DECIMALS)


@pytest.mark.parametrize(("captions", "published"), [("good", [0.8264, 0.8393]), ("bad", [0.5772, 0.6357])])
def test_pac_score_on_its_authors_example(captions, published):
    checkpoint, example = os.environ.get("CAPMETRICS_PAC_CHECKPOINT"), os.environ.get("CAPMETRICS_PAC_EXAMPLE")
    if not (checkpoint and example):
        pytest.skip("needs PAC-S ViT-B/32 in CAPMETRICS_PAC_CHECKPOINT and its example/ in CAPMETRICS_PAC_EXAMPLE")
    metrics = [PACScore(checkpoint), PACScore(checkpoint, with_references=True)]
    assert example_scores(Path(example), captions, metrics) == pytest.approx(published, abs=FOUR_DECIMALS)


@pytest.mark.parametrize("encoder", ["ViT-B-32:openai"], indirect=True)
def test_the_manuals_examples_that_need_the_weights(encoder, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/visual-metrics.md").read_text(encoding="utf-8")
    examples = re.findall(r"```py\n(.*?)```", manual, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for name in ("clip1", "clip2"):
        write_clip(f"videos/{name}.mp4")
    for example in examples:
        exec(example, {})
