import pytest

from capmetrics_lightning.encoders.clip.from_open_clip import OpenCLIP
from tests.support.tiny_clip import seeded_clip


@pytest.fixture
def model():
    """A new module, so that nothing has been cached for it."""
    return seeded_clip()


@pytest.fixture
def seen(monkeypatch):
    """The shapes of the batches that open_clip backbones are given. Clear it after the probe of their loading."""
    shapes = {"image_features": [], "text_features": []}
    for method, calls in shapes.items():
        original = getattr(OpenCLIP, method)

        def recording(self, batch, *rest, original=original, calls=calls):
            calls.append((len(batch), max(map(len, batch))))
            return original(self, batch, *rest)

        monkeypatch.setattr(OpenCLIP, method, recording)
    return shapes
