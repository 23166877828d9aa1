"""The usual metrics as functions of ``(preds, target)``, as torchmetrics has them. Each scores a whole corpus.

``options`` are those of the metric's class. A score that is withheld is NaN, and a warning gives the reason.

Example:
    >>> rouge_l(["a dog runs", "rain"], [["a dog runs"], ["two cats"]])
    tensor(0.5000, dtype=torch.float64)
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Target
from capmetrics_lightning.scoring.registry import make_metric
from capmetrics_lightning.scoring.scorer import Ids

__all__ = ["bleu", "cider_d", "meteor", "rouge_l"]


def bleu(preds: Sequence[str], target: Target, *, ids: Ids | None = None, **options: Any) -> dict[str, Tensor]:
    """Return what ``BLEU`` computes: ``bleu_1`` to ``bleu_4``."""
    return _scores("bleu", preds, target, ids, options)


def meteor(preds: Sequence[str], target: Target, *, ids: Ids | None = None, **options: Any) -> Tensor:
    """Return what ``METEOR`` computes."""
    return _scores("meteor", preds, target, ids, options).popitem()[1]


def rouge_l(preds: Sequence[str], target: Target, *, ids: Ids | None = None, **options: Any) -> Tensor:
    """Return what ``RougeL`` computes."""
    return _scores("rouge_l", preds, target, ids, options).popitem()[1]


def cider_d(preds: Sequence[str], target: Target, *, ids: Ids | None = None, **options: Any) -> Tensor:
    """Return what ``CIDErD`` computes."""
    return _scores("cider_d", preds, target, ids, options).popitem()[1]


def _scores(name: str, preds: Any, target: Any, ids: Any, options: dict[str, Any]) -> dict[str, Tensor]:
    scorer = make_metric(name, stateless=True, **options)
    corpus = scorer.evaluate(preds, target, ids=ids).corpus
    return {key: torch.tensor(corpus.get(key, math.nan), dtype=torch.float64) for key in scorer.result_keys}
