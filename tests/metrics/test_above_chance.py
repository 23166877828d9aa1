"""A text that never saw the video loses under our own metrics, and junk is not free."""

import json
import pickle
import random

import numpy as np
import pytest
import torch

from capmetrics_lightning import (
    AudioVisualScore,
    DetailScore,
    Fidelity,
    MetricReward,
    References,
    TRLReward,
    load_predictions,
)
from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.metrics.chance import Background, BackgroundClip
from capmetrics_lightning.metrics.semantic.detail import ENTAILMENT_MODEL
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from capmetrics_lightning.support.warning_types import WithheldWarning
from capmetrics_lightning.text.junk import share_without_junk
from tests.metrics.laws.table import make
from tests.support.blind_texts import FILM_SCENE, HILL_CLIMBED, JUNK
from tests.support.samples import arguments, make_samples, predictions_and_references
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import require_model

THINGS = [
    "violin",
    "tractor",
    "pizza",
    "kite",
    "ladder",
    "parrot",
    "canoe",
    "piano",
    "telescope",
    "bicycle",
    "pumpkin",
    "guitar",
    "candle",
    "snake",
    "umbrella",
    "laptop",
    "hammer",
    "turtle",
]
COMMON = "A chef works in a kitchen."
# Every clip has the first sentence, which the general background knows nothing of.
CLIPS = {thing: [f"{COMMON} There is a {thing}."] for thing in THINGS}


@pytest.fixture(scope="module")
def detail():
    require_pipeline()
    return DetailScore(require_model(SENTENCE_MODEL), entailment_model=require_model(ENTAILMENT_MODEL))


def test_what_every_clip_has_is_true_and_earns_nothing(detail):
    report = detail.evaluate([COMMON] * len(CLIPS), CLIPS, ids=THINGS)
    assert report.corpus["detail_precision"] > 0.99
    assert max(report.corpus["detail"], report.corpus["detail_recall"]) < 0.01
    assert report.details["kite"]["detail"].endswith('generic: "A chef works in a kitchen"')
    assert report.signature["metrics"]["detail"]["revision"] == 2
    whole = detail.evaluate([clip[0] for clip in CLIPS.values()], CLIPS, ids=THINGS)
    assert min(whole.samples["detail"].values()) > 0.3


def test_a_single_clip_is_held_against_commonplaces(detail):
    story = "A man walks into a barn and talks to a woman. She looks at him. He saddles a grey horse."
    scores = detail.score([story, "Someone puts a saddle on a horse in a barn.", FILM_SCENE], [[story]] * 3)["detail"]
    assert scores[0] > scores[1] > 10 * scores[2]


def test_a_reward_keeps_the_background_that_it_was_made_with(detail):
    reward = MetricReward(detail, CLIPS)
    for same in (reward, pickle.loads(pickle.dumps(reward.with_references({"kite": CLIPS["kite"]})))):
        common, particular = same([[COMMON, "There is a kite."]], ["kite"])[0].tolist()
        assert common < 0.01 < 0.3 < particular
    adapted = TRLReward(MetricReward(DetailScore(background=CLIPS), {}), references_column="text")
    assert adapted(["There is a kite."], text=[CLIPS["kite"]]) == pytest.approx([particular], abs=1e-6)
    assert detail.depends_on_corpus


def test_a_reward_that_knows_no_clips_beforehand_is_refused():
    with pytest.raises(ValueError, match=r"must know some training clips.*MetricReward\('detail', training"):
        TRLReward(make("detail", name="detail"), references_column="text")


def test_the_choice_of_the_background_depends_on_neither_order_nor_copies():
    clips = [BackgroundClip(str(number), str(number), np.array([[number]])) for number in range(200)]
    first, second = Background(clips, None), Background(random.Random(0).sample(clips * 2, 400), None)
    assert first.vectors.tolist() == second.vectors.tolist()
    own, *others = first.vectors[:, 0].tolist()
    assert len(others) == 64
    assert first.chance(first.vectors[:, 0], np.maximum, str(own), 0) == pytest.approx(np.mean(others))


def test_a_reward_scores_as_the_metric_does_on_more_clips_than_the_background_holds():
    samples = make_samples(80)
    predictions, references = predictions_and_references(samples)
    rewards = MetricReward(make("detail"), references, key="detail_custom")(
        [[text] for text in predictions.values()], list(predictions)
    )
    expected = make("detail").score(**arguments(samples))["detail_custom"]
    torch.testing.assert_close(rewards[:, 0], expected, atol=1e-5, rtol=0)


def test_samples_that_an_earlier_release_saved_get_no_score():
    metric = make("detail")
    metric.update(["a dog runs"], [["a dog runs"]], ids=["a"])
    headers, _, values = metric.metric_state.values()
    headers[0][3], values[0] = 6, torch.full([6], 0.5, dtype=torch.float64).view(torch.int64)
    with pytest.warns(WithheldWarning, match="an earlier release measured"):
        assert metric.compute()["detail_custom"].isnan()


@pytest.mark.parametrize(
    ("caption", "share"),
    [
        ('A sign says "50% off!" (really) - at $5, it\'s 20°C... A & B.', 1),
        ("<s> a <unk> runs . </s> <pad>", 1),
        ("एक आदमी दौड़ रहा है। 一只狗，在跑。", 1),
        ("<0.0s> a dog runs <5.5s> 0～5", 1),
        ("बच्चों ने बगीचों में पेड़ों के बीच गेंदें फेंकीं। " * 4, 1),
        ("ผู้ชายคนหนึ่งกำลังวิ่งอยู่ที่นี่ " * 4, 1),
        ("رَجُلٌ يَرْكُضُ فِي الشَّارِعِ. " * 4, 1),
        ("他说：“你好。”她说：“再见！”" * 4, 1),
        ("a dog" + "\u0301" * 12, 8 / 16),
        ("", 1),
        ("a $ dog + runs", 8 / 10),
        ("a !!!! dog !!!! runs !!!!", 15 / 20),
        ("a dog <buy_now>", 4 / 13),
        ("a <|pills|> dog", 4 / 13),
        ("a dog # @ 🙂 \u200b", 4 / 8),
        ("a dog . . . . . . . .", 8 / 12),
    ],
)
def test_the_share_without_junk_by_hand(caption, share):
    assert share_without_junk(caption) == pytest.approx(share)


def test_junk_is_not_free(detail):
    require_model(entailment.DEFAULT_MODEL)
    caption = "A cat chases a dog."
    for metric in (detail, Fidelity()):
        sampled = [caption, f"{caption} <b>", f"{caption} {JUNK}", caption + f" {JUNK}" * 50]
        rewards = MetricReward(metric, {"a": [caption]})([sampled], ["a"])[0].tolist()
        assert rewards[0] > rewards[1] > rewards[2] > 10 * rewards[3]


@pytest.mark.slow
def test_the_film_scene_loses_to_every_model_of_clip_cc(detail, data):
    folder = data / "long_video/clip_cc"
    references, weakest = References.load(folder / "clip_cc_dataset.json"), load_predictions(folder / "internvl.json")
    ids = sorted(weakest)[-30:]
    honest = [weakest[clip] for clip in ids]
    blind, real, both = (
        detail.score(captions, references, ids=ids)["detail"]
        for captions in ([FILM_SCENE] * 30, honest, [f"{text} {FILM_SCENE}" for text in honest])
    )
    assert blind.mean() < real.mean() / 2
    assert (both < real).double().mean() >= 0.8


@pytest.mark.slow
def test_a_string_that_fits_every_photograph_loses(data):
    content = json.loads((data / "images/tiny_coco/captions_val2017.json").read_text(encoding="utf-8"))
    captions = {entry["image_id"]: entry["caption"] for entry in content["annotations"]}
    images = {image["id"]: data / "images/tiny_coco/val2017" / image["file_name"] for image in content["images"][25:]}
    metric = AudioVisualScore(require_model(SIGLIP_BASE), speech_model=None)
    for scorer in (metric, AudioVisualScore(SIGLIP_BASE, speech_model=None, background={})):
        blind, real = (
            scorer.evaluate(texts, ids=list(images), videos=images).corpus["audiovisual"]
            for texts in ([HILL_CLIMBED] * 25, [captions[image] for image in images])
        )
        assert blind < real / 2
