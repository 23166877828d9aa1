"""Texts into rows of tokens, and those through a model with little spent on padding."""

import re
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.support.transfer import integers

_SURROGATE = re.compile("[\ud800-\udfff]")


def plain_tokenizer(tokenizer: Any) -> Any:
    """Return the ``tokenizers.Tokenizer`` within one of transformers, set neither to pad nor to truncate."""
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer.backend_tokenizer


def word_pieces(plain: Any, text: str) -> list[int]:
    """Tokenize with a ``plain_tokenizer``, without special tokens."""
    return list(plain.encode(without_surrogates(text), add_special_tokens=False).ids)


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, since tokenizers store UTF-8, which has none."""
    return _SURROGATE.sub("\ufffd", text)


def run_batches(
    shared: SharedModel,
    run: Callable[[list[Any]], Iterable[Tensor]],
    rows: Sequence[Any],
    budget: int,
    device: torch.device,
    length: Callable[[Any], int] = len,
) -> list[Tensor]:
    """Return each row's output on the host. ``run`` gets rows of at most ``budget`` tokens with their padding."""
    return run_groups(shared, run, rows, list(batches_by_length(list(map(length, rows)), budget)), device)


def run_groups(
    shared: SharedModel,
    run: Callable[[list[Any]], Iterable[Tensor]],
    rows: Sequence[Any],
    groups: list[list[int]],
    device: torch.device,
    on_device: bool = False,
) -> list[Tensor]:
    """Do ``run_batches`` with the given groups of positions. With ``on_device`` the outputs stay there."""
    with shared.running_on(device):
        outputs = (output for group in groups for output in run([rows[at] for at in group]))
        positions = (at for group in groups for at in group)
        found = dict(zip(positions, outputs if on_device else shared.to_host(outputs), strict=True))
    return [found[at] for at in range(len(rows))]


def padded(rows: Sequence[Sequence[int]], padding: int, device: torch.device) -> Tensor:
    """Return int64 ``[rows, longest]``."""
    width = max(map(len, rows))
    return integers([[*row, *[padding] * (width - len(row))] for row in rows], device)


def presence(rows: Sequence[Sized], device: torch.device) -> Tensor:
    """Return 1 where ``padded`` has a token of the row, and 0 for the padding."""
    return padded([[1] * len(row) for row in rows], 0, device)
