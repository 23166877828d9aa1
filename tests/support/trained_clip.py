"""Clips of a coloured shape that drifts over a plain ground, and a small CLIP that is trained to describe them."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from capmetrics_lightning.encoders.isolation import loading
from capmetrics_lightning.encoders.pixels import Preprocessing, normalized
from tests.support.tiny_clip import open_clip_tokenizer

SIZE = 32
SMALL = {
    "embed_dim": 32,
    "quick_gelu": True,
    "vision_cfg": {"image_size": SIZE, "layers": 1, "width": 48, "head_width": 16, "patch_size": 8},
    "text_cfg": {"context_length": 20, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 1},
}
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (40, 60, 230), "yellow": (230, 220, 30)}
GROUNDS = {"black": (10, 10, 10), "white": (245, 245, 245)}
SHAPES = {"square": (18, 18), "bar": (4, 20)}
WORDINGS = ["a {} {} on {}", "a {} {} moves over a {} ground", "the {} {} drifts on {}"]


@dataclass(frozen=True)
class Scene:
    colour: str
    shape: str
    ground: str

    def caption(self, wording=0):
        return WORDINGS[wording].format(self.colour, self.shape, self.ground)

    def frames(self, generator, count=4):
        """Return uint8 ``[count, 3, SIZE, SIZE]``; ``generator`` is NumPy's."""
        height, width = SHAPES[self.shape]
        ends = generator.integers(0, [SIZE - height + 1, SIZE - width + 1], size=(2, 2))
        frames = np.empty((count, SIZE, SIZE, 3), dtype=np.uint8)
        frames[:] = GROUNDS[self.ground]
        for frame, (top, left) in zip(frames, np.linspace(*ends, count).astype(int), strict=True):
            frame[top : top + height, left : left + width] = COLOURS[self.colour]
        return torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous()


SCENES = [Scene(*parts) for parts in itertools.product(COLOURS, SHAPES, GROUNDS)]


def train_clip(steps=300, seed=0):
    """Return an open_clip model of the configuration ``SMALL``. A step shows it every scene once."""
    import open_clip

    generator, preprocessing = np.random.default_rng(seed), Preprocessing(SIZE)
    with loading(), torch.enable_grad():
        torch.manual_seed(seed)
        model = open_clip.CLIP(**SMALL)
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps)
        for _ in range(steps):
            pixels = normalized(torch.cat([scene.frames(generator, 1) for scene in SCENES]), preprocessing)
            prefix, wording = generator.choice(["", "A photo depicts "]), generator.integers(len(WORDINGS))
            captions = [prefix + scene.caption(wording) for scene in SCENES]
            tokens = open_clip_tokenizer()(captions, context_length=model.context_length)
            logits = 10 * model.encode_image(pixels, normalize=True) @ model.encode_text(tokens, normalize=True).T
            right = torch.arange(len(SCENES))
            optimizer.zero_grad()
            (cross_entropy(logits, right) + cross_entropy(logits.T, right)).backward()
            optimizer.step()
            schedule.step()
    return model.eval()
