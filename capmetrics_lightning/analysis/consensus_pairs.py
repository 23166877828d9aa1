"""The similarity of each candidate to the other members of its pool, a block of candidates at a time.

A block is ``[candidates, pool size - 1]``. A row belongs to the caption that is scored, and has a value for each other
member as its one reference. Blocks follow the order of the candidates.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

import numpy as np
import torch

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, pair_bleu_statistics
from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.kernels.tfidf import WeightedClips, pair_cosines
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.counting import BLEU
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.text.cleaning import Cleaning

PairScorer = Callable[[list[str], list[str]], list[float]]

_PAIRS_IN_A_BLOCK = 2**16
_PAIRS_IN_A_CALL = 2**14


def cider_blocks(pool: Rows, table: FrequencyTable, sigma: float) -> Iterator[Floats]:
    """Yield CIDEr-D for the word hashes of one pool."""
    size = len(pool.lengths)
    bounds = np.array([0, size])
    references = WeightedClips.of(pool, bounds, table)
    for start, stop in _block_bounds(size):
        captions = references.ngrams.between(start * USUAL_ORDER, stop * USUAL_ORDER)
        cosines, _ = pair_cosines(captions, stop - start, bounds[:1], references, table, sigma)
        yield _without_own_column(SCALE * cosines.T, start)


def bleu_blocks(pool: Rows, order: int) -> Iterator[Floats]:
    """Yield the sentence BLEU of this order for the word hashes of one pool."""
    size = len(pool.lengths)
    for start, stop in _block_bounds(size):
        members = np.tile(np.arange(size), stop - start)
        references = Clips(pool.select(members), np.arange(stop - start + 1) * size)
        statistics = pair_bleu_statistics(pool.between(start, stop), references, order)
        scores = BLEU.reduce(torch.from_numpy(statistics), 1)
        yield _without_own_column(scores[:, -1].numpy().reshape(-1, size), start)


def scored_blocks(pools: list[list[str]], score: PairScorer) -> Iterator[Floats]:
    """Yield any similarity for all pools. Copies within a pool cost no further scoring."""
    copies = list(map(Counter, pools))
    pairs = ((caption, other) for pool in copies for caption in pool for other in pool - Counter([caption]))
    # A call takes the pairs of many pools, since a model is slow on small batches.
    scores = _finite_scores(pairs, score)
    for pool, counts in zip(pools, copies, strict=True):
        rows: dict[str, Floats] = {}
        for caption in pool:
            if (row := rows.get(caption)) is None:
                others = counts - Counter([caption])
                row = np.fromiter(islice(scores, len(others)), np.float64).repeat(list(others.values()))
            if counts[caption] > 1:
                rows[caption] = row
            yield row[None]


def metric_scorer(metric: CaptionMetric, key: str) -> PairScorer:
    """Score pairs with one key of a metric."""

    # The candidates are cleaned already, and an empty one serves as a reference like any other.
    scorer = copy.copy(metric)
    scorer.cleaning, scorer.withholds = Cleaning(False), False
    return lambda captions, references: scorer.score(captions, [[text] for text in references])[key].tolist()


def function_scorer(function: Callable[[str, str], float]) -> PairScorer:
    """Score pairs with a user's function of one pair."""

    def score_one(caption: str, reference: str) -> float:
        value = function(caption, reference)
        try:
            return value.__float__()
        except (AttributeError, TypeError, ValueError, RuntimeError):
            raise TypeError(
                f"The similarity must be one number, but for {caption!r:.80} against {reference!r:.80} it is "
                f"{value!r:.80}."
            ) from None

    return lambda captions, references: list(map(score_one, captions, references))


def _finite_scores(pairs: Iterator[tuple[str, str]], score: PairScorer) -> Iterator[float]:
    while batch := list(islice(pairs, _PAIRS_IN_A_CALL)):
        captions, references = map(list, zip(*batch, strict=True))
        for (caption, reference), value in zip(batch, score(captions, references), strict=True):
            if not math.isfinite(value):
                raise ValueError(
                    f"The similarity of {caption!r:.80} to {reference!r:.80} is {value}, so the candidates cannot be "
                    "ranked. Leave such candidates out, or use a function that gives them a finite value."
                )
            yield value


def _block_bounds(size: int) -> Iterator[tuple[int, int]]:
    return pairwise([*range(0, size, max(1, _PAIRS_IN_A_BLOCK // size)), size])


def _without_own_column(block: Floats, first_row: int) -> Floats:
    rows, size = block.shape
    return block[~np.eye(rows, size, first_row, dtype=bool)].reshape(rows, size - 1)
