"""Rows of tokens through a model, with little spent on padding."""

from collections.abc import Callable, Iterable, Sequence, Sized

import torch
from torch import Tensor

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.support.transfer import integers


def run_rows(
    backbone: Backbone, lengths: Sequence[int], budget: int, run: Callable[[list[int]], Iterable[Tensor]]
) -> list[Tensor]:
    """Return each row's output on the host. ``run`` gets the positions of at most ``budget`` tokens with padding."""
    groups = list(batches_by_length(lengths, budget))
    outputs = backbone.read(output for group in groups for output in run(group))
    found = dict(zip((position for group in groups for position in group), outputs, strict=True))
    return [found[position] for position in range(len(lengths))]


def padded(rows: Sequence[Sequence[int]], padding: int, device: torch.device) -> Tensor:
    """Return int64 ``[rows, longest]``."""
    width = max(map(len, rows))
    return integers([[*row, *[padding] * (width - len(row))] for row in rows], device)


def presence(rows: Sequence[Sized], device: torch.device) -> Tensor:
    """Return 1 where ``padded`` has a token of the row, and 0 for the padding."""
    return padded([[1] * len(row) for row in rows], 0, device)
