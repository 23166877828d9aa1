"""ViLBERTScore's arithmetic by hand, and what its keys claim."""

import math

import numpy as np
import pytest
import torch

from capmetrics_lightning import ViLBERTScore
from tests.support.picture_models import TINY_VILT
from tests.support.region_reader import RegionReader
from tests.support.samples import arguments, make_samples
from tests.support.word_vectors import TOY


def table(*texts):
    return {f"x\t{text}": np.array([TOY[word] for word in text.split()], dtype=np.float64) for text in texts}


def scores(caption, references, **options):
    metric = ViLBERTScore(features=table(*filter(None, [caption, *references])), **options)
    return {key: value.item() for key, value in metric.score([caption], [references], ids=["x"]).items()}


def test_each_of_the_three_scores_is_the_mean_over_the_references():
    # Against "kitten": P = (0.8 + 0.6) / 2, R = 0.8. Against "dog ball": P = (0 + 1) / 2, R = (1 + 0.8) / 2.
    f = (2 * 0.7 * 0.8 / 1.5 + 2 * 0.5 * 0.9 / 1.4) / 2
    expected = {"vilbertscore_custom": f, "vilbertscore_custom_precision": 0.6, "vilbertscore_custom_recall": 0.85}
    assert scores("cat dog", ["kitten", "dog ball"]) == pytest.approx(expected, abs=1e-12)


def test_a_negative_best_cosine_is_not_hidden_by_padding():
    assert scores("cat", ["ball", "ball ball ball"])["vilbertscore_custom"] == pytest.approx(-0.6)


def test_an_empty_text_needs_no_entry_and_scores_zero():
    assert set(scores("", ["cat"]).values()) == {0}
    assert scores("cat", ["cat", ""], clean=False)["vilbertscore_custom"] == pytest.approx(0.5)


def test_a_model_of_the_users_reads_each_text_with_the_samples_regions():
    # The mean region is (1, 1), so cat becomes (2, 1) and dog (1, 2). With (2, 0) they are (3, 0) and (2, 1).
    regions = [torch.tensor([[2.0, 0.0], [0.0, 2.0]]), torch.tensor([[2.0, 0.0]])]
    model = RegionReader().train()
    found = ViLBERTScore(model, backbone="toy").score(["cat", "cat"], [["dog"], ["dog"]], videos=regions)
    assert found["vilbertscore_toy"].tolist() == pytest.approx([4 / 5, 2 / math.sqrt(5)])
    assert model.training
    assert model.head.weight.requires_grad


def test_the_bare_key_takes_the_users_word_and_their_own_encoding():
    assert next(iter(scores("cat", ["dog"], backbone="vilbert"))) == "vilbertscore"
    assert ViLBERTScore(RegionReader(), backbone="vilbert").result_keys[0] == "vilbertscore"
    assert ViLBERTScore(TINY_VILT, name="vilbertscore").result_keys[0] == "vilbertscore_vilt"
    with pytest.raises(ValueError, match="ViLT is a stand-in"):
        ViLBERTScore(TINY_VILT, backbone="vilbert")


def test_a_model_that_ignores_the_image_cannot_carry_the_name():
    metric = ViLBERTScore(RegionReader(sight=0), backbone="vilbert")
    with pytest.raises(ValueError, match=r"whatever the image.*BERTScore"):
        metric.update(["cat"], [["dog"]], videos=[torch.ones(3, 2)])


def test_a_video_scores_by_its_middle_frame_or_the_mean_of_its_frames():
    sample = arguments(make_samples()[:1])
    metric, (video,) = ViLBERTScore(TINY_VILT), sample["videos"]
    frames = torch.cat([metric.score(**{**sample, "videos": [frame]})[metric.name] for frame in video])
    assert len(set(frames.tolist())) == 3
    assert metric.score(**sample)[metric.name].item() == pytest.approx(frames[1].item(), abs=1e-6)
    every_frame = ViLBERTScore(TINY_VILT, num_frames=None).score(**sample)
    assert every_frame[metric.name].item() == pytest.approx(frames.mean().item(), abs=1e-6)


@pytest.mark.parametrize(
    ("features", "ids", "message"),
    [
        (table("cat"), ["x"], r"no entry 'x\\tdog'"),
        (table("cat", "dog"), None, "Pass ids="),
        ({**table("cat"), "x\tdog": np.ones(2)}, ["x"], r"Store \[tokens, D\]"),
        ({**table("cat"), "x\tdog": np.ones((1, 3))}, ["x"], r"clip 'x' have the widths \[2, 3\]"),
        ({**table("cat"), "x\tdog": np.array([[1.0, 0], [0, 0]])}, ["x"], "padding"),
    ],
)
def test_bad_features_are_named(features, ids, message):
    with pytest.raises(ValueError, match=message):
        ViLBERTScore(features=features).update(["cat"], [["dog"]], ids=ids)


def test_options_that_would_have_no_effect_and_unfit_models_are_refused():
    with pytest.raises(ValueError, match="no model is run"):
        ViLBERTScore(features=table("cat"), num_frames=4)
    with pytest.raises(ValueError, match="other than 'vilt'"):
        ViLBERTScore(features=table("cat"), backbone="vilt")
    with pytest.raises(TypeError, match="token_states"):
        ViLBERTScore(torch.nn.Identity())
