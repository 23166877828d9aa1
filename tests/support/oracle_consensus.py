"""Consensus by brute force over pycocoevalcap's scorers, on tokenized text."""

import math

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider_scorer import CiderScorer
from pycocoevalcap.rouge.rouge import Rouge

from capmetrics_lightning import ptb_tokenize
from tests.support.datasets import msrvtt_test


class _FixedSize(CiderScorer):
    """``compute_cider`` sets the corpus size to that of the batch, which this ignores."""

    ref_len = property(lambda self: np.log(self.documents), lambda self, value: None)


class PairwiseCider:
    def __init__(self, documents, sigma=6.0):
        self.counted = CiderScorer(sigma=sigma)
        for references in documents:
            self.counted += (None, references)
        self.counted.compute_doc_freq()

    def __call__(self, candidate, others):
        scorer = _FixedSize(sigma=self.counted.sigma)
        scorer.documents, scorer.document_frequency = len(self.counted.crefs), self.counted.document_frequency
        for other in others:
            scorer += (candidate, [other])
        return scorer.compute_cider()


def pairwise_bleu(candidate, others, order=4):
    references = {number: [other] for number, other in enumerate(others)}
    return Bleu(4).compute_score(references, {number: [candidate] for number in references}, verbose=0)[1][order - 1]


def pairwise_rouge(candidate, others):
    return [Rouge().calc_score([candidate], [other]) for other in others]


def brute_force_sums(pool, pairwise, ms, rows=None):
    """Return, for each m, each candidate's summed score against the m other members that it matches best."""
    sums = {m: [] for m in ms}
    for row in range(len(pool)) if rows is None else rows:
        others = pool[:row] + pool[row + 1 :]
        scores = sorted(pairwise(pool[row], others), reverse=True) if others else []
        for m in ms:
            sums[m].append(math.fsum(scores[:m]))
    return sums


def msrvtt_pool(data):
    """Return the 1,000 references of the first 50 test clips, and the references of all, tokenized."""
    documents = {clip: ptb_tokenize(references) for clip, references in msrvtt_test(data)[1].items()}
    return [text for references in list(documents.values())[:50] for text in references], documents
