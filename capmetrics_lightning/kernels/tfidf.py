"""Cosine similarity of tf-idf weighted n-grams: the arithmetic of CIDEr."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramIndex, count_ngrams
from capmetrics_lightning.kernels.ragged import Ragged, sum_by
from capmetrics_lightning.kernels.search import HashedKeys


@dataclass(frozen=True)
class FrequencyTable:
    """In how many of ``documents`` each n-gram occurs; ``keys`` ascend."""

    keys: Tensor
    counts: Tensor
    documents: int

    @classmethod
    def of(cls, index: NgramIndex) -> "FrequencyTable":
        return cls(index.keys, index.clip_counts, len(index.layout.counts))

    @cached_property
    def directory(self) -> HashedKeys:
        return HashedKeys.of(self.keys)

    def idf(self, size: int, known: Tensor, places: Tensor) -> Tensor:
        """Return ``size`` weights. Those at ``known`` come from the table's ``places``; the rest count as seen once."""
        counts = torch.ones(size, dtype=torch.float64, device=known.device)
        return self.weights(counts.scatter_(0, known, self.counts.index_select(0, places).double()))

    def weights(self, counts: Tensor) -> Tensor:
        """Return the idf of n-grams that occur in these float64 numbers of documents."""
        # An n-gram of every document must weigh exactly 0, or normalising would blow the rounding error up.
        # `number / tensor` multiplies by a reciprocal, and a difference of logarithms may round unevenly too.
        return torch.full_like(counts, self.documents).div_(counts).log_()


@dataclass(frozen=True)
class WeightedIndex:
    """An index with the weights that one table gives its references.

    Attributes:
        inverse_norms: One over the norm of each reference's weights of each order, or 0 for a norm of 0; flat.
    """

    index: NgramIndex
    table: FrequencyTable
    inverse_norms: Tensor

    @classmethod
    def build(cls, index: NgramIndex, table: FrequencyTable | None) -> "WeightedIndex":
        """Weigh the references by ``table``, or by their own frequencies if there is none."""
        if table is None:
            table = FrequencyTable.of(index)
            idf = table.weights(table.counts.double())
        else:
            idf = table.idf(len(index.keys), *table.directory.find(index.keys))
        squares = idf.new_zeros(len(index.layout.lengths) * index.max_order)
        for postings, grams in index.posting_grams():
            cells = index.posting_references[postings].long() * index.max_order + index.orders.index_select(0, grams)
            squares.scatter_add_(0, cells, idf.index_select(0, grams).mul_(index.posting_counts[postings]).square_())
        return cls(index, table, _inverse_roots(squares))

    @property
    def device(self) -> torch.device:
        return self.inverse_norms.device

    @property
    def has_own_frequencies(self) -> bool:
        return self.table.keys is self.index.keys

    def similarity(self, candidates: Ragged, clips: Tensor, *, clipped: bool, sigma: float | None) -> Tensor:
        """Return each candidate's cosine with the references of its clip, averaged over orders and references.

        Args:
            candidates: Word hashes.
            clips: The clip of each candidate.
            clipped: Whether an n-gram of the candidate counts at most as often as the reference has it.
            sigma: The width of a Gaussian penalty on the difference in length, if there is one.
        """
        index, orders = self.index, self.index.max_order
        ngrams = count_ngrams(candidates, orders)
        matches = index.match(ngrams, clips)
        in_table = (
            (matches.known, matches.grams) if self.has_own_frequencies else self.table.directory.find(ngrams.keys)
        )
        idf = self.table.idf(len(ngrams.keys), *in_table)
        cells = ngrams.sentences * orders + ngrams.orders
        inverse_norms = _inverse_roots(sum_by(cells, (idf * ngrams.counts).square_(), len(candidates) * orders))
        factors = idf.square_().mul_(inverse_norms.index_select(0, cells))

        # There are several postings to an n-gram, so whatever can be done for the n-gram is not done for them.
        sentences, counts, shared_orders, factors = (
            column.index_select(0, matches.shared)
            for column in (ngrams.sentences, ngrams.counts, ngrams.orders, factors)
        )
        owners, references, reference_counts = index.postings(matches.entries)
        counts = counts.int().index_select(0, owners)
        terms = self.inverse_norms.index_select(
            0, shared_orders.long().index_select(0, owners).add_(references, alpha=orders)
        )
        terms *= counts.minimum(reference_counts) if clipped else counts
        terms *= reference_counts
        if sigma is not None:
            # The reference scorer measures length in bigrams, which differs from words for an empty sentence.
            # An empty sentence shares no n-gram, so words will do.
            gaps = candidates.lengths.index_select(0, sentences).index_select(0, owners)
            gaps = gaps.sub_(index.layout.lengths.index_select(0, references)).double()
            terms *= gaps.square_().div_(-2 * sigma**2).exp_()
        totals = sum_by(sentences, sum_by(owners, terms, len(sentences)).mul_(factors), len(candidates))
        return totals / (orders * index.layout.counts.index_select(0, clips))


def _inverse_roots(squares: Tensor) -> Tensor:
    return squares.sqrt().reciprocal_().masked_fill_(squares == 0, 0)
