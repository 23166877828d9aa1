"""The keys of n-grams, and counting them with tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning._earlier_names import Remains
from capmetrics_lightning.kernels.ragged import Ragged, run_lengths, run_starts

USUAL_ORDER = 4
# Odd, so that multiplying modulo 2**64 loses nothing. Saved frequency tables depend on this value.
ROLL = 0x2F4B_91D7_C35A_E68B


def extend_keys(keys: Tensor, words: Tensor) -> Tensor:
    """Return the keys of n-grams that are one word longer. The key of a unigram is its word's hash."""
    return torch.add(words, keys, alpha=ROLL)


def ngram_keys(ngrams: Ragged) -> Tensor:
    """Return the key of each whole row of word hashes."""
    keys = torch.zeros_like(ngrams.lengths)
    for position in range(int(ngrams.lengths.max()) if len(ngrams) else 0):
        long_enough = ngrams.lengths > position
        keys[long_enough] = extend_keys(keys[long_enough], ngrams.values[ngrams.starts[long_enough] + position])
    return keys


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


# Named by pickles of the first release.
NgramIndex = Remains
