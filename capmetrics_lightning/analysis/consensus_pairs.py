"""The similarities within pools of candidates, in blocks of bounded size.

A block is ``[rows, width]``. A row is the caption that is scored, and a column the member of its pool that serves as
its one reference.
"""

import copy
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from capmetrics_lightning.kernels.all_pairs import PairOverlaps, Pools
from capmetrics_lightning.kernels.frequency_table import TensorTable
from capmetrics_lightning.kernels.nearest import nearest_sums
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER
from capmetrics_lightning.kernels.ngrams import count_ngrams
from capmetrics_lightning.kernels.ragged import Ragged, sum_by
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.lexical.bleu import BLEU
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.text.cleaning import Cleaning

Blocks = Iterator[tuple[slice, Tensor]]
Counts = Sequence[int | None]
PairScorer = Callable[[list[str], list[str]], Tensor]

# A CPU is fastest on what fits its cache, and a GPU on few large operations.
_CELLS_ON_A_CPU = 2**18
_CELLS_ON_A_GPU = 2**23
_PAIRS_IN_A_CALL = 2**14


def cider_blocks(sentences: Ragged, pools: Pools, table: TensorTable, sigma: float) -> Blocks:
    """Yield CIDEr-D."""
    ngrams = count_ngrams(sentences, USUAL_ORDER)
    idf = table.idf(ngrams.keys)
    cells = ngrams.sentences.long() * USUAL_ORDER + ngrams.orders
    norms = sum_by(cells, (idf * ngrams.counts).square_(), len(sentences) * USUAL_ORDER).sqrt_().index_select(0, cells)
    weights = torch.where(norms > 0, idf / norms, 0)
    overlaps = PairOverlaps(ngrams, pools, weights * (SCALE / USUAL_ORDER), weights * ngrams.counts, lanes=1)
    lengths = sentences.lengths.double()
    other_lengths = pools.padded(lengths)
    for rows in _row_blocks(pools, overlaps.row_cost):
        gaps = other_lengths.index_select(0, pools.owners[rows]).sub_(lengths[rows, None])
        yield rows, overlaps.block(rows)[:, 0].mul_(gaps.square_().div_(-2 * sigma**2).exp_())


def bleu_blocks(sentences: Ragged, pools: Pools, order: int) -> Blocks:
    """Yield the sentence BLEU of this order."""
    ngrams = count_ngrams(sentences, order)
    ones = torch.ones_like(ngrams.keys, dtype=torch.float64)
    overlaps = PairOverlaps(ngrams, pools, ones, ones, lanes=order)
    lengths = sentences.lengths.double()
    other_lengths = pools.padded(lengths)
    totals = (lengths[:, None] - torch.arange(order, device=lengths.device)).clamp_(min=0)
    for rows in _row_blocks(pools, overlaps.row_cost):
        matches = overlaps.block(rows)
        references = other_lengths.index_select(0, pools.owners[rows])
        statistics = torch.cat([matches, totals[rows, :, None].expand_as(matches), references[:, None]], dim=1)
        yield rows, BLEU.reduce(statistics.mT, 1)[..., -1].contiguous()


def block_sums(blocks: Blocks, pools: Pools, counts: Counts) -> Tensor:
    """Return ``[candidates, counts]``: each candidate's summed similarity to so many of its nearest."""
    sizes = pools.sizes.index_select(0, pools.owners)
    sums = torch.empty(len(sizes), len(counts), dtype=torch.float64, device=sizes.device)
    for rows, block in blocks:
        sums[rows] = nearest_sums(block, pools.columns[rows], sizes[rows], counts)
    return sums


def scored_sums(texts: list[str], pools: Pools, score: PairScorer, counts: Counts) -> Tensor:
    """Return what ``block_sums`` does, for any similarity. Copies within a pool cost no further scoring."""
    device = pools.owners.device
    firsts: dict[tuple[int, str], int] = {}
    members = zip(pools.owners.tolist(), texts, strict=True)
    first_copies = torch.tensor([firsts.setdefault(member, row) for row, member in enumerate(members)], device=device)
    others, columns = pools.padded(first_copies), torch.arange(pools.width, device=device)
    sums = torch.empty(len(texts), len(counts), dtype=torch.float64, device=device)
    for rows in first_copies.unique().split(max(1, _PAIRS_IN_A_CALL // pools.width)):
        owners, own = pools.owners[rows], pools.columns[rows]
        is_other = (columns < pools.sizes[owners, None]) & (columns != own[:, None])
        pairs, places = (rows[:, None] * len(texts) + others[owners])[is_other].unique(return_inverse=True)
        block = sums.new_zeros(is_other.shape)
        if len(pairs):
            captions, references = (
                [texts[i] for i in side.tolist()] for side in (pairs // len(texts), pairs % len(texts))
            )
            block[is_other] = _finite(score(captions, references), captions, references).to(device)[places]
        sums[rows] = nearest_sums(block, own, pools.sizes[owners], counts)
    return sums[first_copies]


def metric_scorer(metric: CaptionMetric, key: str) -> PairScorer:
    """Score pairs with one key of a metric."""

    # The candidates are cleaned already, and an empty one serves as a reference like any other.
    scorer = copy.copy(metric)
    scorer.cleaning, scorer.withholds = Cleaning(False), False
    return lambda captions, references: scorer.score(captions, [[reference] for reference in references])[key]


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

    return lambda *sides: torch.tensor(list(map(score_one, *sides)), dtype=torch.float64, device="cpu")


def _finite(scores: Tensor, captions: list[str], references: list[str]) -> Tensor:
    for pair in (~scores.isfinite()).nonzero()[:1, 0].tolist():
        raise ValueError(
            f"The similarity of {captions[pair]!r:.80} to {references[pair]!r:.80} is {scores[pair].item()}, so the "
            "candidates cannot be ranked. Leave such candidates out, or use a function that gives them a finite value."
        )
    return scores


def _row_blocks(pools: Pools, row_cost: int) -> Iterator[slice]:
    total = len(pools.owners)
    step = max(1, (_CELLS_ON_A_CPU if pools.owners.device.type == "cpu" else _CELLS_ON_A_GPU) // row_cost)
    return (slice(start, min(start + step, total)) for start in range(0, total, step))
