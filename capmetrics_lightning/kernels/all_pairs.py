"""The n-gram overlaps of all pairs of sentences within pools, a block of rows at a time.

The smaller of two counts of an n-gram is the number of its occurrences (first, second, ...) that both sentences have.
With the t-th occurrence of an n-gram in a pool as a *feature*, clipped overlaps are thus a sparse matrix product.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramCounts
from capmetrics_lightning.kernels.ragged import max_by, run_lengths, run_starts, spread, starts_of

# Adding a whole row of weights costs about as much as scattering this many times fewer.
_DENSE_ADVANTAGE = 32


@dataclass(frozen=True)
class Pools:
    """Which sentences belong to which pool. Those of a pool are adjacent.

    Attributes:
        sizes: The number of sentences of each pool.
        owners: The pool of each sentence.
        columns: The position of each sentence in its pool.
        width: The size of the largest pool.
    """

    sizes: Tensor
    owners: Tensor
    columns: Tensor
    width: int

    @classmethod
    def of(cls, sizes: list[int], device: torch.device) -> "Pools":
        counts = torch.tensor(sizes, dtype=torch.int64, device=device)
        return cls(counts, *spread(torch.zeros_like(counts), counts), max(sizes))

    def padded(self, values: Tensor) -> Tensor:
        """Lay one value a sentence out as ``[pools, width]``."""
        return values.new_zeros(len(self.sizes), self.width).index_put_((self.owners, self.columns), values)


@dataclass(frozen=True)
class _Holders:
    """The features that sentences have, in the order of the sentences, each with its weight and its row of output."""

    bounds: list[int]
    outputs: Tensor
    features: Tensor
    weights: Tensor

    @classmethod
    def of(cls, outputs: Tensor, features: Tensor, weights: Tensor, sentences: int, lanes: int) -> "_Holders":
        outputs, order = outputs.sort(stable=True)
        bounds = torch.searchsorted(outputs, torch.arange(sentences + 1, device=outputs.device) * lanes).tolist()
        return cls(bounds, outputs, features.index_select(0, order), weights.index_select(0, order))

    def within(self, rows: slice, lanes: int) -> tuple[Tensor, Tensor, Tensor]:
        part = slice(self.bounds[rows.start], self.bounds[rows.stop])
        return self.outputs[part] - rows.start * lanes, self.features[part], self.weights[part]


class PairOverlaps:
    """For sentences i and j of a pool, the sum over n-grams of ``min(count in i, count in j) * left[i] * right[j]``.

    Memory grows with the number of n-grams and not of pairs. The value of a sentence with itself means nothing.

    Args:
        ngrams: Those of all sentences.
        pools: The pool of each sentence.
        left: A float64 weight for each row of ``ngrams``, when its sentence is i.
        right: Likewise when it is j.
        lanes: 1 for one sum over all orders, or the highest order for a sum of each.
    """

    def __init__(self, ngrams: NgramCounts, pools: Pools, left: Tensor, right: Tensor, lanes: int) -> None:
        self._lanes, self._width = lanes, pools.width
        entries, features = _features(ngrams, pools)
        sizes = torch.bincount(features)
        is_shared = sizes > 1
        is_common = is_shared & (sizes * _DENSE_ADVANTAGE >= pools.width)
        is_rare = is_shared & ~is_common

        def split_off(wanted: Tensor) -> tuple[_Holders, Tensor, Tensor, Tensor]:
            """Return the holders of these features, and for each occurrence its feature's number, column and weight."""
            kept = wanted.index_select(0, features).nonzero().squeeze(1)
            numbers = (wanted.cumsum(0) - 1).index_select(0, features.index_select(0, kept))
            rows = entries.index_select(0, kept)
            sentences = ngrams.sentences.index_select(0, rows).long()
            outputs = sentences * lanes + ngrams.orders.index_select(0, rows) if lanes > 1 else sentences
            holders = _Holders.of(outputs, numbers, left.index_select(0, rows), len(pools.owners), lanes)
            return holders, numbers, pools.columns.index_select(0, sentences), right.index_select(0, rows)

        self._common, numbers, columns, weights = split_off(is_common)
        self._table = right.new_zeros(int(is_common.sum()), pools.width).index_put_((numbers, columns), weights)

        self._rare, numbers, columns, weights = split_off(is_rare)
        order = numbers.argsort(stable=True)
        self._columns, self._weights = columns.index_select(0, order), weights.index_select(0, order)
        self._sizes = sizes[is_rare]
        self._starts = starts_of(self._sizes)

        terms = self._sizes.index_select(0, self._rare.features)
        by_sentence = terms.new_zeros(len(pools.owners)).scatter_add_(0, self._rare.outputs // lanes, terms)
        self.row_cost = max(lanes * pools.width, int(by_sentence.max()))
        """The most elements that a row of a block takes in any one tensor."""

    def block(self, rows: slice) -> Tensor:
        """Return ``[rows, lanes, width]``: these sentences against the members of their own pools."""
        height = (rows.stop - rows.start) * self._lanes
        outputs, features, weights = self._common.within(rows, self._lanes)
        held = torch.sparse_coo_tensor(
            torch.stack([outputs, features]),
            weights,
            (height, len(self._table)),
            device=weights.device,
            check_invariants=False,
        )
        sums: Tensor = torch.sparse.mm(held, self._table).contiguous()

        outputs, features, weights = self._rare.within(rows, self._lanes)
        owners, places = spread(self._starts.index_select(0, features), self._sizes.index_select(0, features))
        cells = self._columns.index_select(0, places).add_(outputs.index_select(0, owners), alpha=self._width)
        terms = self._weights.index_select(0, places).mul_(weights.index_select(0, owners))
        return sums.view(-1).scatter_add_(0, cells, terms).view(-1, self._lanes, self._width)


def _features(ngrams: NgramCounts, pools: Pools) -> tuple[Tensor, Tensor]:
    """Return, for each occurrence of an n-gram, its row of ``ngrams`` and its feature."""
    counts = ngrams.counts.long()
    # Rows are sorted by key and sentence, so those of an n-gram in a pool are adjacent.
    firsts = run_starts(ngrams.keys, pools.owners.index_select(0, ngrams.sentences))
    grams = torch.repeat_interleave(run_lengths(firsts, len(counts)))
    return spread(starts_of(max_by(grams, counts, len(firsts))).index_select(0, grams), counts)
