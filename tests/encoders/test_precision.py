"""Models with fewer bits, and models that leave the device between passes."""

import pickle

import pytest
import torch

from capmetrics_lightning import (
    CaptionEvaluator,
    CLIPEncoder,
    CLIPScore,
    CLIPScoreReward,
    Detector,
    JointEncoder,
    MetricReward,
    ResNetEncoder,
    SentenceSimilarity,
)
from capmetrics_lightning.encoders.precision import computing_in
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.encoders.text.encoder import TextEncoder
from capmetrics_lightning.scoring.registry import metric_class
from tests.callbacks.scripted import Scripted, loader, make_trainer
from tests.metrics.laws.table import TABLE, make, whole
from tests.support.samples import arguments, make_samples, video
from tests.support.tiny_clip import TINY_CLIP, seeded_clip

WITH_THE_OPTION = [name for name in TABLE if "precision" in metric_class(name).option_parameters()]
CLIP = (["a dog runs"], None), {"videos": [video(0, 1)]}


@pytest.mark.parametrize("name", WITH_THE_OPTION)
def test_bfloat16_is_near_float32_shows_in_the_signature_and_leaves_float32_alone(name):
    exact, samples = whole(name), arguments(make_samples())
    rough = pickle.loads(pickle.dumps(make(name, precision="bfloat16"))).evaluate(**samples)
    assert "bfloat16" in str(rough.signature)
    assert "precision'" not in str(exact.signature)
    key = next(iter(exact.corpus))
    assert rough.corpus != exact.corpus
    assert rough.corpus[key] == pytest.approx(exact.corpus[key], abs=0.03, rel=0.03)
    assert make(name).evaluate(**samples).corpus[key] == pytest.approx(exact.corpus[key], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "option", "kind"),
    [("tiger", "model", CLIPEncoder), ("vilbertscore", "model", JointEncoder), ("vifidel", "detector", Detector)],
)
def test_the_other_metrics_take_it_from_their_encoder(name, option, kind):
    encoder = kind(TABLE[name].options[option], precision="bfloat16")
    rough = make(name, **{option: encoder}).evaluate(**arguments(make_samples()))
    assert "bfloat16" in str(rough.signature)
    assert rough.corpus == pytest.approx(whole(name).corpus, abs=0.03)


def test_weights_take_half_the_memory_and_keep_their_checksum():
    exact, rough = (ResNetEncoder(TABLE["leic"].options["model"], precision=one) for one in ("float32", "float16"))
    assert rough.signature == {**exact.signature, "precision": "float16"}
    sizes = [
        sum(one.nbytes for one in encoder.shared.model.parameters() if one.ndim == 4) for encoder in (exact, rough)
    ]
    assert sizes[0] == 2 * sizes[1]
    with pytest.raises(ValueError, match="precision must be one of"):
        SentenceSimilarity(precision="bf16-mixed")


def test_a_folder_of_features_keeps_the_precisions_apart(tmp_path):
    encoder = CLIPEncoder(TINY_CLIP, cache_dir=tmp_path)
    for precision in ("bfloat16", None):
        CLIPScore(encoder, precision=precision).score(*CLIP[0], **CLIP[1])
    assert len(list(tmp_path.rglob("*.safetensors"))) == 2


def test_a_reward_follows_a_loaded_model_in_any_precision():
    model = seeded_clip()
    reward = CLIPScoreReward(model=model, precision="bfloat16")
    shared = CLIPEncoder(model, precision="bfloat16").shared
    reward([["a dog"]], ["a"], **CLIP[1])
    assert reward.signature["precision"] == "bfloat16"
    assert CLIPEncoder(model, precision="bfloat16").shared is shared
    next(model.parameters()).data += 1e-6
    assert CLIPEncoder(model, precision="bfloat16").shared is not shared


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_tf32_is_on_only_for_a_model_on_a_gpu():
    for device, expected in (("cuda", "high"), ("cpu", "highest")):
        with computing_in("tf32", torch.device(device)):
            assert torch.get_float32_matmul_precision() == expected
        assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize(
    ("offload", "is_reward", "leaves"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_models_leave_the_device_after_a_pass(tmp_path, monkeypatch, offload, is_reward, leaves):
    metric, left = make("sentence_similarity"), []
    monkeypatch.setattr(SharedModel, "leave_device", lambda self: left.append(self) or True)
    shared = TextEncoder(TABLE["sentence_similarity"].options["model"], False, 1, 0).shared
    monkeypatch.setattr(shared, "serves_reward", False)
    if is_reward:
        MetricReward(metric, {"a": ["a dog"]})([[f"a new caption in {tmp_path.name}"]], ["a"])
    make_trainer(tmp_path, CaptionEvaluator(metrics=[metric], offload=offload)).validate(Scripted(), loader())
    assert (shared in left) == leaves


def test_a_model_that_does_not_fit_leaves_nothing_on_the_device():
    class Large(torch.nn.Linear):
        def to(self, device, *rest):
            places.append(device.type)
            if device.type != "cpu":
                raise torch.OutOfMemoryError("CUDA out of memory")
            return self

    places = []
    with pytest.raises(torch.OutOfMemoryError), SharedModel(Large(1, 1), "", "").running_on(torch.device("meta")):
        pass
    assert places == ["cpu", "meta", "cpu"]
