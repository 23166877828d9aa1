"""Pairs of words in sentence order, with gaps between them."""

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramCounts, extend_keys
from capmetrics_lightning.kernels.ragged import Ragged, spread


def count_skip_bigrams(sentences: Ragged, max_skip: int | None, unigrams: bool) -> NgramCounts:
    """Count the pairs with at most ``max_skip`` words between them and, if asked, the single words."""
    words, owners = sentences.flatten()
    following = torch.arange(1, len(words) + 1, device=words.device)
    partners = sentences.lengths.cumsum(0).index_select(0, owners) - following
    firsts, seconds = spread(following, partners if max_skip is None else partners.clamp(max=max_skip + 1))
    keys = extend_keys(words.index_select(0, firsts), words.index_select(0, seconds))
    homes = owners.index_select(0, firsts)
    if unigrams:
        keys, homes = torch.cat([keys, words]), torch.cat([homes, owners])
    return NgramCounts.of_occurrences(keys, homes, torch.zeros_like(keys, dtype=torch.int8))


def skip_bigram_totals(lengths: Tensor, max_skip: int | None, unigrams: bool) -> Tensor:
    """Return how many items ``count_skip_bigrams`` finds in sentences of these lengths."""
    distances = (lengths - 1).clamp(min=0, max=None if max_skip is None else max_skip + 1)
    # Each distance d from 1 on has (length - d) pairs.
    return distances * lengths - distances * (distances + 1) // 2 + lengths * unigrams
