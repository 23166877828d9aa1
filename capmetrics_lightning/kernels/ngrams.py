"""The keys of n-grams, and counting them with tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngram_rows import ROLL
from capmetrics_lightning.kernels.ragged import Ragged, run_lengths, run_starts


def extend_keys(keys: Tensor, words: Tensor) -> Tensor:
    """Return the keys of n-grams that are one word longer. The key of a unigram is its word's hash."""
    return torch.add(words, keys, alpha=ROLL)


@dataclass(frozen=True)
class NgramCounts:
    """One row for each distinct n-gram of each sentence, sorted by key and then by sentence.

    Attributes:
        orders: The n of the n-gram, minus one.
    """

    keys: Tensor
    sentences: Tensor
    orders: Tensor
    counts: Tensor


def count_ngrams(sentences: Ragged, max_order: int) -> NgramCounts:
    """Count the n-grams of each sentence of word hashes, for n up to ``max_order``."""
    words, owners = sentences.flatten()
    windows, columns = words, [(words, owners, torch.zeros_like(words, dtype=torch.int8))]
    for extra in range(1, min(max_order, len(words))):
        windows = extend_keys(windows[:-1], words[extra:])
        whole = (owners[:-extra] == owners[extra:]).nonzero().squeeze(1)
        columns.append((windows[whole], owners[whole], torch.full_like(whole, extra, dtype=torch.int8)))
    keys, owners, orders = map(torch.cat, zip(*columns, strict=True))
    keys, origins = keys.sort(stable=True)
    owners = owners[origins]
    firsts = run_starts(keys, owners)
    return NgramCounts(keys[firsts], owners[firsts], orders[origins[firsts]], run_lengths(firsts, len(keys)))
