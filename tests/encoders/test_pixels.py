import numpy as np
import pytest
import torch
from PIL import Image

from capmetrics_lightning.encoders.pixels import Preprocessing, Squashing, normalized
from capmetrics_lightning.video.reading import read_frames
from tests.support.plain_clip import as_images, pillow_pipeline

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def assert_pillows_pixels(frames, size, device="cpu"):
    preprocessing = Preprocessing(size)
    ours = normalized(preprocessing.crop(frames, torch.device(device)), preprocessing)
    theirs = torch.stack([pillow_pipeline(size)(image) for image in as_images(frames)])
    # One grey level is 0.014.
    torch.testing.assert_close(ours.cpu(), theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "shape", [(224, 224), (240, 320), (321, 240), (224, 229), (227, 224), (1080, 1920), (37, 50), (1, 1), (3, 90)]
)
def test_noise_gives_pillows_pixels(shape, device):
    noise = np.random.default_rng(0).integers(0, 256, (3, 3, *shape), dtype=np.uint8)
    assert_pillows_pixels(torch.from_numpy(noise), 224, device)


@pytest.mark.skipif(int(Image.__version__.partition(".")[0]) < 13, reason="needs Pillow 13's order of passes")
@pytest.mark.parametrize("resample", [Image.BILINEAR, Image.BICUBIC])
@pytest.mark.parametrize("shape", [(480, 640), (630, 427), (631, 427), (225, 100), (200, 20), (224, 300)])
def test_squashing_gives_pillows_pixels(shape, resample):
    noise = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (1, 3, *shape), dtype=np.uint8))
    ours = Squashing(224, resample=int(resample)).crop(noise, torch.device("cpu"))
    assert np.array_equal(ours[0].permute(1, 2, 0), as_images(noise)[0].resize((224, 224), resample))


def test_photographs_and_clips_give_pillows_pixels(data):
    for path in sorted(data.glob("images/**/*.jpg")):
        assert_pillows_pixels(torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1)[None], 224)
    for path in sorted(data.glob("videos/*")):
        assert_pillows_pixels(read_frames(path, num_frames=3), 224)
