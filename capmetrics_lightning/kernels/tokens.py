"""Finding a caption's words in a row of token ids: padding is dropped, then the start ids, then all from the end id on.

``cut_rows`` does it on the CPU, and ``cut_padded`` with tensors of fixed shape.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.rows import Int64s, Rows


@compiled
def cut_rows(rows: Rows, ends: Int64s, starts: Int64s, padding: Int64s) -> tuple[Rows, NDArray[np.bool_], Int64s]:
    """Return each row's words followed by the first end id, whether it had one, and its tokens that are not padding."""
    tokens, bounds = rows
    words, edges = np.empty(len(tokens) + len(bounds), np.int64), np.zeros(len(bounds), np.int64)
    ended, unpadded = np.zeros(len(bounds) - 1, np.bool_), np.zeros(len(bounds) - 1, np.int64)
    size = 0
    for row in range(len(ended)):
        start = 0
        for place in range(bounds[row], bounds[row + 1]):
            token, is_padding = tokens[place], False
            for other in padding:
                is_padding |= token == other
            if is_padding:
                continue
            unpadded[row] += 1
            # A row may lack any of the start ids.
            while start < len(starts) and starts[start] != token:
                start += 1
            if start < len(starts):
                start += 1
                continue
            for other in ends:
                ended[row] |= token == other
            if not ended[row]:
                words[size] = token
                size += 1
        words[size] = ends[0]
        edges[row + 1] = size = size + 1
    return Rows(words[:size], edges), ended, unpadded


def cut_padded(
    tokens: Tensor, ends: Sequence[int], starts: Sequence[int], padding: Sequence[int], size: int, *, with_end: bool
) -> tuple[Tensor, Tensor]:
    """Return rows of ``size`` that begin with their words, then the first end id; and how many of those count."""
    kept = ~is_any_of(tokens, padding) if padding else None
    for start in starts:
        is_start = tokens == start
        kept = torch.ones_like(is_start) if kept is None else kept
        kept = kept & ~(is_start & (kept.cumsum(-1) == 1))
    is_end = is_any_of(tokens, ends) if kept is None else is_any_of(tokens, ends) & kept
    counted = is_end.cumsum(-1) == (is_end if with_end else 0)
    if len(ends) > 1:
        tokens = tokens.masked_fill(is_end, ends[0])
    if kept is not None:
        counted = counted & kept
        tokens = tokens.gather(-1, counted.byte().argsort(dim=-1, descending=True, stable=True))
    return torch.nn.functional.pad(tokens, (0, size - tokens.shape[-1])), counted.sum(-1, keepdim=True)


def is_any_of(tokens: Tensor, ids: Sequence[int]) -> Tensor:
    """Return where the tokens are one of a few ids, of which there is at least one."""
    found = tokens == ids[0]
    for token in ids[1:]:
        found = found | (tokens == token)
    return found
