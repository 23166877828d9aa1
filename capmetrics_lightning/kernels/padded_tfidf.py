"""CIDEr-D's arithmetic on an accelerator: shapes are fixed, nothing is read back, and no sum is atomic.

A sample's n-grams are sorted, and those of its clip's references are searched among them. Memory thus grows with the
lengths of samples and references, and not with their product. ``tfidf`` does the same on the CPU.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.ngram_rows import ROLL, USUAL_ORDER
from capmetrics_lightning.kernels.rows import Int64s
from capmetrics_lightning.kernels.tfidf import WeightedClips, weigh

# A GPU adds up a row in an order that depends on its address. Rows of such multiples are all aligned alike, so equal
# samples get equal sums.
ALIGNMENT = 8
_PAIRS_AT_ONCE = 2**22


@dataclass(frozen=True)
class TensorTable:
    """The idf of each of the ascending ``keys``, and that of any other n-gram."""

    keys: Tensor
    weights: Tensor
    unseen: float

    @classmethod
    def of(cls, table: FrequencyTable, device: torch.device) -> "TensorTable":
        # One more key, which no n-gram exceeds, keeps every search within the table.
        keys, counts = np.append(table.keys, np.iinfo(np.int64).max), np.append(table.counts, 1)
        weights = np.log(table.documents / counts.clip(1))
        return cls(torch.from_numpy(keys).to(device), torch.from_numpy(weights).to(device), float(weights[-1]))

    def idf(self, keys: Tensor) -> Tensor:
        places = torch.searchsorted(self.keys, keys)
        return torch.where(self.keys[places] == keys, self.weights[places], self.unseen)


@dataclass(frozen=True)
class TensorClips:
    """Every occurrence of an n-gram in the references, clip after clip, on a device.

    Attributes:
        bounds: Clip ``i`` owns the occurrences from ``bounds[i, 0]`` to ``bounds[i, 1]``. One more occurrence, which
            weighs nothing, pads.
        sizes: The number of each clip's occurrences, on the host.
        widest: The largest of those.
        counts: How often the reference has the n-gram.
        orders: Its n, minus one.
        lengths: The number of words of the reference.
        weights: All factors of a term that do not depend on the sample.
    """

    table: TensorTable
    bounds: Tensor
    sizes: Int64s
    widest: int
    keys: Tensor
    counts: Tensor
    orders: Tensor
    lengths: Tensor
    weights: Tensor

    @classmethod
    def of(cls, references: WeightedClips, table: FrequencyTable, on_device: TensorTable) -> "TensorClips":
        device = on_device.keys.device
        ngrams, references_a_clip = references.ngrams, np.diff(references.bounds)
        _, counts, weights = weigh(ngrams, references.bounds, table)
        row_sizes, edges = ngrams.lengths, ngrams.bounds[references.bounds * USUAL_ORDER]
        shares = USUAL_ORDER * references_a_clip.repeat(references_a_clip * USUAL_ORDER)
        weights *= (references.inverse_norms / shares).repeat(row_sizes)
        orders = np.resize(np.arange(USUAL_ORDER, dtype=np.int8), len(row_sizes)).repeat(row_sizes)
        lengths = row_sizes[::USUAL_ORDER].astype(np.int32).repeat(USUAL_ORDER).repeat(row_sizes)
        columns = (
            pad(torch.from_numpy(column).to(device), (0, 1))
            for column in (ngrams.values, counts, orders, lengths, weights)
        )
        bounds, sizes = torch.from_numpy(np.stack([edges[:-1], edges[1:]], 1)).to(device), np.diff(edges)
        return cls(on_device, bounds, sizes, int(sizes.max()), *columns)

    def cosines(self, words: Tensor, lengths: Tensor, clips: Tensor, width: int, sigma: float) -> Tensor:
        """Return ``[B, K]``: each sample's clipped and penalised cosine, averaged over orders and references.

        Args:
            words: Word hashes, ``[B, K, T]``, with ``T`` a multiple of ``ALIGNMENT``.
            lengths: How many of them count, ``[B, K, 1]``.
            clips: ``[B]``.
            width: No less than the ``sizes`` of these clips.
            sigma: The width of the Gaussian penalty on the difference in length.
        """
        ordered, inverse_norms = self._sample_ngrams(words, lengths)
        starts, stops = self.bounds[clips][:, None, :, None].unbind(2)
        width = max(1, -(-width // ALIGNMENT)) * ALIGNMENT
        step = max(1, _PAIRS_AT_ONCE // (max(1, lengths.numel()) * ALIGNMENT)) * ALIGNMENT
        sums = []
        for first in range(0, width, step):
            places = starts + torch.arange(first, min(first + step, width), device=words.device)
            places = torch.where(places < stops, places, len(self.keys) - 1)
            shared = _occurrences(ordered, self.keys[places].expand(-1, words.shape[1], -1).contiguous())
            scales = inverse_norms.gather(2, self.orders[places].long().expand_as(shared))
            penalties = ((lengths - self.lengths[places]).double().square() * (-0.5 / sigma**2)).exp()
            sums.append((shared.minimum(self.counts[places]) * self.weights[places] * scales * penalties).sum(2))
        return sum(sums[1:], sums[0])

    def _sample_ngrams(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's keys in ascending order, and one over its norm in each order."""
        size = words.shape[2]
        following, orders = pad(words, (0, USUAL_ORDER - 1)), [words]
        for extra in range(1, USUAL_ORDER):
            orders.append(torch.add(following[..., extra : extra + size], orders[-1], alpha=ROLL))
        last_words = torch.arange(size + USUAL_ORDER - 1, device=words.device).unfold(0, size, 1).flatten()
        is_padding = last_words >= lengths
        keys = torch.cat(orders, 2).masked_fill(is_padding, torch.iinfo(torch.int64).max)
        ordered = keys.sort().values
        squares = (self.table.idf(keys).square() * _occurrences(ordered, keys)).masked_fill(is_padding, 0)
        squares = squares.unflatten(2, (USUAL_ORDER, size)).sum(3)
        return ordered, squares.rsqrt().nan_to_num(posinf=0)


def _occurrences(ordered: Tensor, keys: Tensor) -> Tensor:
    before = torch.searchsorted(ordered, keys, out_int32=True)
    return torch.searchsorted(ordered, keys, out_int32=True, right=True) - before
