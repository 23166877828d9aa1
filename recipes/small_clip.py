"""A small CLIP that learns the generated clips in seconds, so that the recipes need no download."""

import random

import open_clip
import torch
from quickstart import SIDE, Sample
from torch.nn.functional import cross_entropy

CONFIGURATION = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": SIDE, "layers": 2, "width": 48, "head_width": 16, "patch_size": 8},
    "text_cfg": {"context_length": 18, "width": 32, "heads": 2, "layers": 1},
}


def train_small_clip(clips: list[Sample], steps: int = 200) -> torch.nn.Module:
    """Train on one frame and one reference of each clip, with the prefix that CLIPScore adds."""
    model = open_clip.CLIP(**CONFIGURATION)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3, fused=True)
    mean, std = (
        torch.tensor(values).view(3, 1, 1) for values in (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    )
    for _ in range(steps):
        batch = random.sample(clips, 32)
        pixels = (torch.stack([random.choice(clip["frames"]) for clip in batch]) / 255 - mean) / std
        texts = [f"A photo depicts {random.choice(clip['references'])}" for clip in batch]
        tokens = open_clip.tokenize(texts, context_length=model.context_length)
        logits = 10 * model.encode_image(pixels, normalize=True) @ model.encode_text(tokens, normalize=True).T
        matching = torch.arange(len(batch))
        optimizer.zero_grad()
        (cross_entropy(logits, matching) + cross_entropy(logits.T, matching)).backward()
        optimizer.step()
    return model.eval()
