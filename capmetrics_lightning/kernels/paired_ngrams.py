"""N-gram scores of sentence pairs that lie in many small corpora, each with its own document frequencies."""

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import count_ngrams
from capmetrics_lightning.kernels.ragged import Ragged, find, run_lengths, run_starts, spread, sum_by


class PairedNgrams:
    """Finds once which n-grams each pair shares. Any selection of the pairs can then be weighed as corpora.

    Args:
        sentences: Word hashes: in each corpus the candidates and then the references, corpus after corpus.
        corpora: The corpus of each sentence.
        is_reference: Which sentences are references.
        candidates: The first sentence of each pair. Pairs are sorted by candidate and then by reference.
        references: The second sentence of each pair, from the same corpus.
        max_order: The length of the longest n-grams.
    """

    def __init__(
        self,
        sentences: Ragged,
        corpora: Tensor,
        is_reference: Tensor,
        candidates: Tensor,
        references: Tensor,
        max_order: int,
    ) -> None:
        self._size, self._max_order = len(sentences), max_order
        self._candidates, self._references = candidates, references
        self._gaps = (sentences.lengths[candidates] - sentences.lengths[references]).double()
        self._ngrams = ngrams = count_ngrams(sentences, max_order)
        self._corpora = corpora[ngrams.sentences]
        self._cells = ngrams.sentences * max_order + ngrams.orders
        # A gram is an n-gram in one corpus. Its rows are adjacent, and end with those of references.
        starts = run_starts(ngrams.keys, self._corpora)
        sizes = run_lengths(starts, len(ngrams.keys))
        self._grams = torch.repeat_interleave(sizes)
        in_reference = is_reference[ngrams.sentences]
        holders = sum_by(self._grams, in_reference.long(), len(starts))
        rows = (~in_reference).nonzero().squeeze(1)
        grams = self._grams[rows]
        owners, partners = spread((starts + sizes - holders)[grams], holders[grams])
        rows = rows[owners]
        codes = ngrams.sentences[rows] * self._size + ngrams.sentences[partners]
        paired, self._pairs = find(candidates * self._size + references, codes)
        self._rows, self._partners = rows[paired], partners[paired]
        self._clipped = ngrams.counts[self._rows].minimum(ngrams.counts[self._partners])

    def clipped_matches(self) -> Tensor:
        """Count the shared n-grams, each at most as often as either sentence has it; ``[pairs, max_order]``."""
        cells = self._pairs * self._max_order + self._ngrams.orders[self._rows]
        return sum_by(cells, self._clipped, len(self._candidates) * self._max_order).view(-1, self._max_order)

    def clipped_cosines(self, chosen: Tensor, documents: Tensor, sigma: float) -> Tensor:
        """Return each pair's tf-idf cosine as CIDEr-D has it, averaged over the orders.

        Args:
            chosen: Which pairs count. The reference of each is one document of its corpus.
            documents: How many documents each corpus has, with those that share no n-gram with anything.
            sigma: The width of the Gaussian penalty on the difference in length.
        """
        ngrams = self._ngrams
        uses = sum_by(self._references, chosen.long(), self._size)
        frequencies = sum_by(self._grams, uses[ngrams.sentences], len(self._grams))[self._grams].clamp_(min=1)
        idf = documents.clamp(min=1).double()[self._corpora].div_(frequencies).log_()
        norms = sum_by(self._cells, (idf * ngrams.counts).square_(), self._size * self._max_order).sqrt_()
        scaled = idf * norms.reciprocal().masked_fill_(norms == 0, 0)[self._cells]
        terms = scaled[self._rows] * scaled[self._partners] * (self._clipped * ngrams.counts[self._partners])
        penalties = torch.exp(self._gaps.square() / (-2 * sigma**2))
        return sum_by(self._pairs, terms, len(self._candidates)) * penalties / self._max_order
