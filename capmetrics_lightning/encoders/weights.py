"""Telling one set of weights from another, and trained ones from fresh ones."""

import hashlib
from collections.abc import Hashable
from pathlib import Path

from torch import nn

from capmetrics_lightning.support.ids import some


def weights_checksum(model: nn.Module, preprocessing: str) -> str:
    """Return sixteen hexadecimal digits that depend on the weights and on a description of their input."""
    digest = hashlib.sha256(preprocessing.encode())
    for _, weights in sorted(model.state_dict().items()):
        digest.update(weights.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def find_untrained_layer(model: nn.Module) -> str | None:
    """Name a normalisation layer that is still as it was initialised, which no trained model has."""
    for name, layer in model.named_modules():
        if not isinstance(layer, nn.LayerNorm | nn.BatchNorm2d) or layer.weight is None:
            continue
        if (layer.weight == 1).all() and (layer.bias is None or not layer.bias.any()):
            return str(name)
    return None


def find_flaw(model: nn.Module, missing: list[str]) -> str | None:
    """Say why the weights cannot be those of a trained model, if they cannot. ``missing`` names those not loaded."""
    if missing:
        return f"it lacks {len(missing)} weights: {some(missing, 3)}"
    layer = find_untrained_layer(model)
    return layer and f"its layer {layer} is as it was initialised"


def file_stamps(path: Path | None) -> Hashable:
    """Return something that changes when this file, or a file in this folder, is rewritten."""
    if path is None:
        return ()
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
