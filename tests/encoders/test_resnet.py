"""Our ResNet features against the image processor and the forward pass of transformers."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from capmetrics_lightning import LEIC
from capmetrics_lightning.encoders.detection import Detector
from capmetrics_lightning.encoders.joint.encoder import JointEncoder
from capmetrics_lightning.encoders.resnet import ResNetEncoder
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.sampling import Sampling
from tests.support.picture_models import save_resnet, seeded_resnet
from tests.support.text_models import TINY_BERT, require_model

NOISE = [
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8))
    for shape in ((61, 90), (333, 250))
]


def assert_equal_to_transformers(location, images):
    kind = getattr(transformers, "ConvNextImageProcessorPil", None) or transformers.ConvNextImageProcessor
    with torch.no_grad():
        pixels = kind.from_pretrained(location)(images, return_tensors="pt")
        expected = transformers.ResNetModel.from_pretrained(location)(**pixels).pooler_output.flatten(1)
    videos, cpu = check_videos(images, None, len(images)), torch.device("cpu")
    ours = ResNetEncoder(location).encode_videos(videos, Sampling(middle=True), cpu, keep_errors=False)
    torch.testing.assert_close(torch.stack([frame for (frame,) in ours]), expected, atol=1e-4, rtol=1e-4)
    return expected


@pytest.mark.parametrize("size", [32, 384])
def test_features_are_those_of_transformers(size, tmp_path):
    assert_equal_to_transformers(save_resnet(seeded_resnet(), tmp_path, size, crop_share=0.875), NOISE)


@pytest.mark.slow
def test_the_real_resnet_50(data):
    model = require_model("microsoft/resnet-50")
    assert assert_equal_to_transformers(model, [Image.open(data / "survey/gym.jpg"), *NOISE]).shape == (3, 2048)
    assert LEIC(model).result_keys == ("leic_resnet50_retrained",)


@pytest.mark.slow
def test_the_true_configuration_of_resnet_152_with_seeded_weights(tmp_path):
    model = seeded_resnet(config={"depths": [3, 8, 36, 3]})
    # Without the statistics of training, the activations would grow from block to block.
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight *= 0.6
    folder = save_resnet(model, tmp_path, 224, crop_share=0.875)
    assert assert_equal_to_transformers(folder, NOISE).shape == (2, 2048)
    assert LEIC(folder).result_keys == ("leic_resnet152_retrained",)


def test_other_models_and_untrained_ones_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"is a 'bert'.*features="):
        ResNetEncoder(TINY_BERT)
    with pytest.raises(ValueError, match=r"untrained.*allow_untrained=True"):
        ResNetEncoder(save_resnet(seeded_resnet(trained=False), tmp_path))


@pytest.mark.parametrize(
    ("kind", "subject"), [(ResNetEncoder, "ResNet"), (JointEncoder, "ViLT"), (Detector, "detector")]
)
def test_a_misspelt_folder_is_refused_in_the_models_own_terms(kind, subject):
    with pytest.raises(ValueError, match=f"A {subject} is a name.*'my-modle' is neither"):
        kind("my-modle")
