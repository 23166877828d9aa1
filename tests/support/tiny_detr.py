"""DETR models with seeded weights."""

from pathlib import Path

import torch
from safetensors.torch import save_model

from capmetrics_lightning.encoders.isolation import loading
from tests.support.saved import Saved

# Words that the samples' vectors know.
CLASSES = ["man", "woman", "dog", "bread", "guitar", "bike", "kitchen stage"]


def save_detr(folder, seed=0, *, looks_trained=True):
    """Save a small ``DetrForObjectDetection`` whose guesses differ from each other and from image to image."""
    import transformers

    resnet = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", out_features=["stage2"]
    )
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.DetrConfig(
        backbone_config=resnet,
        backbone=None,
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        d_model=16,
        num_queries=40,
        id2label=dict(enumerate(CLASSES)),
        **{f"{stack}_{size}": value for stack in ("encoder", "decoder") for size, value in sizes.items()},
    )
    with loading():
        torch.manual_seed(seed)
        model = transformers.DetrForObjectDetection(config)
        for layer in model.modules():
            if isinstance(layer, torch.nn.LayerNorm) and looks_trained:
                layer.weight.normal_(1, 0.1)
            elif isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                layer.weight.normal_(0, 1.5 * layer.weight[0].numel() ** -0.5)
            elif isinstance(layer, torch.nn.Embedding):
                layer.weight.normal_(0, 3)
    # In a process group, the model's own save_pretrained() writes on the first rank alone.
    config.save_pretrained(folder)
    save_model(model, Path(folder, "model.safetensors"), metadata={"format": "pt"})
    transformers.DetrImageProcessor(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(folder)
    return folder


TINY_DETR = Saved(save_detr)
