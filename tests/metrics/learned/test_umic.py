"""UMIC's head, loss and negatives, and what its keys claim."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest
import torch

from capmetrics_lightning import UMIC, ViLBERTScore
from capmetrics_lightning.encoders.shared_model import weights_checksum
from capmetrics_lightning.metrics.learned.umic_examples import Contrasts, Negatives, ranking_loss
from tests.support.picture_models import TINY_UMIC, TINY_VILT, save_vilt, seeded_vilt, tagging_by_length
from tests.support.region_reader import RegionReader
from tests.support.samples import arguments, make_samples

SAMPLES = make_samples()
REFERENCES = {sample["ids"]: sample["references"] for sample in SAMPLES}
VIDEOS = {sample["ids"]: sample["videos"] for sample in SAMPLES}
FEATURES = {"head": np.array([1, -2, 0.5]), "x\tA dog": np.array([0.25, 1.0])}
REGIONS = torch.tensor([[2.0, 0.0], [0.0, 2.0]])


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


@pytest.mark.parametrize(("backbone", "key"), [(None, "umic_custom"), ("uniter", "umic_uniter"), ("umic", "umic")])
def test_given_features_pass_through_the_given_head(backbone, key):
    scores = UMIC(features=FEATURES, backbone=backbone).score(["A dog"], ids=["x"])
    assert scores[key].item() == pytest.approx(sigmoid(0.25 - 2 + 0.5), abs=1e-12)


@pytest.mark.parametrize(
    ("options", "key"), [({"matching_head": True}, "umic_custom_matching_head"), ({"backbone": "umic"}, "umic")]
)
def test_a_model_of_the_users(options, key):
    # Beside the mean region (1, 1), cat is (2, 1) and dog (1, 2).
    scores = UMIC(RegionReader(), **options).score(["cat", "dog"], videos=[REGIONS] * 2)
    assert scores[key].tolist() == pytest.approx([sigmoid(0.5), sigmoid(-2.5)])


def test_the_margin_is_between_sigmoids():
    # The first pair is more than 0.2 apart, the second is in the wrong order, and kitten is (1.8, 1.6).
    contrasts = Contrasts(["cat", "dog"], ["dog", "kitten"], [REGIONS] * 2)
    expected = (0 + 0.2 + sigmoid(-0.9) - sigmoid(-2.5)) / 2
    assert ranking_loss(RegionReader(), contrasts).item() == pytest.approx(expected)


def test_unfitted_it_refuses_and_says_how_to_go_on():
    with pytest.raises(ValueError, match=r"not fitted.*capmetrics fit umic.*matching_head=True"):
        UMIC(TINY_VILT).update(**arguments(SAMPLES))


def test_fitting_changes_a_copy_and_leaves_the_shared_model_alone(tmp_path):
    metric, off_the_shelf = UMIC(TINY_VILT), UMIC(TINY_VILT, matching_head=True)
    model = metric.encoder.model
    assert model is ViLBERTScore(TINY_VILT).encoder.model
    checksum, (before,) = weights_checksum(model, ""), off_the_shelf.score(**arguments(SAMPLES)).values()
    with tagging_by_length():
        metric.fit(REFERENCES, videos=VIDEOS, learning_rate=1e-3)
    assert weights_checksum(model, "") == checksum
    assert not any(weight.requires_grad or weight.grad is not None for weight in model.parameters())
    assert not torch.equal(metric._fitted.network.vilt.layernorm.weight, model.vilt.layernorm.weight)
    after = metric.score(**arguments(SAMPLES))["umic_vilt_retrained"]
    assert not torch.allclose(after, before)
    metric.save(tmp_path / "umic.safetensors")
    assert torch.equal(UMIC.load(tmp_path / "umic.safetensors").score(**arguments(SAMPLES))[metric.name], after)


def test_fitting_starts_from_the_matching_head():
    with tagging_by_length():
        barely_fitted = UMIC(TINY_VILT).fit(REFERENCES, videos=VIDEOS, learning_rate=1e-12)
    metrics = barely_fitted, UMIC(TINY_VILT, matching_head=True)
    torch.testing.assert_close(*(metric.score(**arguments(SAMPLES))[metric.name] for metric in metrics))


def test_a_model_of_the_users_is_fitted_on_region_features_unless_it_ignores_them():
    references, videos = {"a": ["cat kitten"], "b": ["dog ball"]}, {"a": REGIONS, "b": -REGIONS}
    with tagging_by_length():
        assert UMIC(RegionReader()).fit(references, videos=videos).result_keys == ("umic_custom_retrained",)
        with pytest.raises(ValueError, match="whatever the image"):
            UMIC(RegionReader(sight=0)).fit(references, videos=videos)


def test_weights_of_another_model_are_refused(tmp_path):
    with pytest.raises(ValueError, match="was fitted with checksum="):
        UMIC(save_vilt(seeded_vilt(1), tmp_path), weights=TINY_UMIC)


def test_options_that_would_belie_the_key_are_refused():
    with pytest.raises(ValueError, match="comes from one of"):
        UMIC(TINY_VILT, weights=TINY_UMIC, matching_head=True)
    with pytest.raises(ValueError, match="ViLT is a stand-in"):
        UMIC(TINY_VILT, backbone="umic")
    with pytest.raises(ValueError, match="ready-made head and cannot be fitted"):
        UMIC(TINY_VILT, matching_head=True).fit(REFERENCES, videos=VIDEOS)


def test_a_missing_or_ill_fitting_head_is_named():
    with pytest.raises(ValueError, match="needs an entry 'head'"):
        UMIC(features={"x\tA dog": np.ones(2)})
    with pytest.raises(ValueError, match="clip 'x' have 2 dimensions"):
        UMIC(features={**FEATURES, "head": np.ones(2)}).update(["A dog"], ids=["x"])


def test_negatives_come_evenly_from_four_kinds_and_look_like_the_caption():
    caption, similar = "Two zebras graze by a river.", "zebras graze far off"
    others = [similar, *(f"clip {number} is a fence" for number in range(20))]
    with tagging_by_length():
        negatives = Negatives([[caption], *([other] for other in others)], Random(0))
    words, kinds = caption.lower().rstrip(".").split(), Counter()
    for _ in range(2000):
        wrong = negatives.draw(0, caption)
        assert (wrong[0].isupper(), wrong[1:].islower(), wrong.index(".")) == (True, True, len(wrong) - 1)
        plain = wrong.lower().rstrip(".")
        if plain in others:
            kinds["similar" if plain == similar else "other"] += 1
        elif len(plain.split()) != len(words):
            kinds["repeated or dropped"] += 1
        else:
            kinds["shuffled" if sorted(plain.split()) == sorted(words) else "swapped"] += 1
    expected = {"similar": 250, "other": 250, "repeated or dropped": 500, "shuffled": 500, "swapped": 500}
    assert kinds == pytest.approx(expected, abs=65)
