import json
import math
import re
from collections import Counter

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from capmetrics_lightning import (
    Fidelity,
    HumanJudgments,
    MetricReward,
    SigLIPScore,
    VisualFidelity,
    clear_caches,
    evaluate,
    human_agreement,
)
from capmetrics_lightning.cli.main import main
from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.metrics.visual import visual_fidelity_parts as parts
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from capmetrics_lightning.metrics.visual.visual_fidelity_parts import Signs, Weights
from capmetrics_lightning.support.warning_types import WithheldWarning
from tests.support.entailment_models import TINY_CLASSIFIER
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import TINY_BERT, require_model
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_siglip import KEEN_SIGLIP

KEY = "visual_fidelity_custom"
TEXT_MODELS = {"text_model": TINY_BERT, "entailment_model": TINY_CLASSIFIER}
CAPTIONS = {"a": "a man plays a guitar", "b": "a dog runs on the grass"}
REFERENCES = {"a": ["a man plays a guitar on a stage", "a man sings"], "b": ["two cats sleep", "cats in a kitchen"]}
VIDEOS = {
    clip: torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))
    for seed, clip in enumerate(CAPTIONS)
}


def tiny(**options):
    require_pipeline()
    return VisualFidelity(KEEN_SIGLIP, **TEXT_MODELS, **options)


def logistic(odds):
    return 1 / (1 + math.exp(-odds))


def test_the_score_by_hand():
    weights = Weights(*map(np.array, ([2.0, -1.0], [20.0, -1.0], [0.2, 0.6], [1.0, -2.0], [0.0])))
    signs = Signs(np.array([1.5, 1.0]), references=2, cosine=0.1, seen=0.5, vagueness=0.1, fluency=0.8)
    # The frames give 1 and the references 2, and with two references the frames count 0.2 + 0.4 / 2.
    assert weights.scores(signs) == pytest.approx((0.8 * logistic(0.4 * 1 + 0.6 * 2 + 0.5 - 0.2), logistic(1)))
    assert weights.scores(signs._replace(of_references=None)) == pytest.approx((0.8 * logistic(1), logistic(1)))


def test_a_caption_loses_what_it_would_get_with_any_video():
    frames, caption = np.array([[1.0, 0, 0], [0, 1, 0]]), np.array([0.6, 0, 0.8])
    plain = 0.6 / math.sqrt(2)
    assert parts.cosine_above_chance(caption, frames, None) == pytest.approx(plain)
    like, unlike = ([0, 0, 0.5], [0, 0, 0]), ([0, 0, -0.5], [0, 0, 0])
    assert parts.cosine_above_chance(caption, frames, np.array(like)) == pytest.approx(plain - 0.4)
    assert parts.cosine_above_chance(caption, frames, np.array(unlike)) == pytest.approx(plain + 0.2)
    means = np.array([[0, 0, 0], [0.2, 0.2, 0]])
    assert parts.cosine_above_chance(caption, frames, means) == pytest.approx((0.5 - 0.1) / math.sqrt(2))


def test_a_colour_is_seen_only_if_it_fits_better_than_the_bare_thing():
    frames = np.eye(2)
    assert parts.frame_that_shows(np.array([[0.01, 0.09], [0.2, 0.07]]), frames) == 1
    assert parts.frame_that_shows(np.array([[0.01, 0.09], [0.0, 0.11]]), frames) is None
    assert parts.frame_that_shows(np.array([[0.01, 0.02]]), frames) is None


def test_the_shipped_weights_never_make_being_right_cost():
    weights = Weights.load()
    assert (weights.references[:5] >= 0).all()
    assert weights.frames[0] > 0
    assert 0 < weights.share[0] <= weights.share[1] < 1
    assert weights.others[0] >= 0 >= weights.others[1]
    assert parts.WEIGHTS_FILE.stat().st_size < 8192


def test_every_way_in_scores_without_references():
    expected = tiny(with_references=False).evaluate(list(CAPTIONS.values()), ids=list(CAPTIONS), videos=VIDEOS)
    assert expected.samples[KEY] == pytest.approx(expected.samples[f"{KEY}_frames"])
    report = evaluate(CAPTIONS, metrics=[tiny()], videos=VIDEOS)
    assert report.samples == expected.samples
    assert "references" not in report.signature
    assert evaluate(CAPTIONS, REFERENCES, [tiny()], videos=VIDEOS).corpus[KEY] != expected.corpus[KEY]
    reward = MetricReward(tiny(), videos=VIDEOS, key=KEY)
    assert reward([[CAPTIONS["a"]]], ["a"]).item() == pytest.approx(expected.samples[KEY]["a"], abs=1e-6)
    by_score = sorted(CAPTIONS, key=expected.samples[KEY].get)
    rated = HumanJudgments({"id": clip, "caption": CAPTIONS[clip], "rating": by_score.index(clip)} for clip in CAPTIONS)
    assert human_agreement(rated, [tiny()], videos=VIDEOS)[KEY].tau_b == pytest.approx(1)


def test_the_command_needs_no_references(tmp_path):
    from PIL import Image

    require_pipeline()
    for clip, frames in VIDEOS.items():
        Image.fromarray(frames[0].permute(1, 2, 0).numpy()).save(tmp_path / f"{clip}.png")
    (tmp_path / "run.json").write_text(json.dumps(CAPTIONS))
    options = {"model": KEEN_SIGLIP, **TEXT_MODELS}
    flags = [f"--set=visual_fidelity.{name}={value.__fspath__()}" for name, value in options.items()]
    command = ["score", str(tmp_path / "run.json"), "--metrics=visual_fidelity", f"--videos={tmp_path}", "--json"]
    result = CliRunner().invoke(main, [*command, *flags])
    assert result.exit_code == 0, result.output
    expected = evaluate(CAPTIONS, metrics=[tiny()], videos={clip: frames[:1] for clip, frames in VIDEOS.items()})
    assert json.loads(result.stdout)["corpus"][KEY] == pytest.approx(expected.corpus[KEY], abs=1e-6)


def test_paragraphs_as_references_get_no_score():
    with pytest.warns(WithheldWarning, match="detail"):
        report = evaluate(CAPTIONS, {clip: ["A man sings. A dog runs."] for clip in CAPTIONS}, [tiny()], videos=VIDEOS)
    assert KEY not in report.corpus


def test_paragraphs_without_references_get_no_score():
    with pytest.warns(WithheldWarning, match="siglip_score"):
        report = evaluate(dict.fromkeys(CAPTIONS, "A man sings. A man runs."), metrics=[tiny()], videos=VIDEOS)
    assert KEY not in report.corpus


def test_a_clip_model_is_refused():
    with pytest.raises(ValueError, match="weights are for SigLIP"):
        VisualFidelity(TINY_CLIP, **TEXT_MODELS)


def test_beside_fidelity_and_siglip_score_no_text_or_frame_goes_through_a_model_again():
    require_pipeline()
    rows, captions = Counter(), [*CAPTIONS.values()] * 3
    arguments = {"preds": captions, "target": [*REFERENCES.values()] * 3, "videos": [*VIDEOS.values()] * 3}

    def count(module, _, output):
        if type(module).__name__.endswith("Embeddings"):
            rows[type(module).__name__] += len(output)

    def passes(metric):
        rows.clear()
        with torch.nn.modules.module.register_module_forward_hook(count):
            metric.score(**arguments)
        return dict(rows)

    clear_caches()
    first, siglip = tiny(num_frames=None), SigLIPScore(KEEN_SIGLIP, num_frames=None)
    fidelity = Fidelity(TINY_BERT, entailment_model=TINY_CLASSIFIER)
    assert passes(first)["SiglipVisionEmbeddings"] == 4
    assert passes(fidelity) == passes(siglip) == {}


def test_a_true_detail_that_no_reference_has_is_seen_in_a_frame(data):
    require_pipeline()
    siglip, text_model, classifier = map(require_model, (SIGLIP_BASE, SENTENCE_MODEL, entailment.DEFAULT_MODEL))
    metric = VisualFidelity(siglip, text_model=text_model, entailment_model=classifier, num_frames=4)
    # By its references in MSR-VTT, the clip shows a man who slices a potato.
    captions = {thing: f"a person is slicing a {thing} with a knife" for thing in ("potato", "watermelon")}
    captions["blind"] = "a man is talking about something"
    references = {name: ["someone is cooking"] for name in captions}
    report = evaluate(captions, references, [metric], videos=dict.fromkeys(captions, data / "videos/video7966.mp4"))
    scores = report.samples["visual_fidelity"]
    assert scores["potato"] > scores["watermelon"] > scores["blind"]
    assert re.search(r"^seen: \(potato\) at [\d.]+ s", report.details["potato"]["visual_fidelity"], re.MULTILINE)
    assert "(watermelon) at" not in report.details["watermelon"]["visual_fidelity"]
