"""METEOR of many pairs among few sentences."""

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.metrics.lexical.meteor_aligner import MeteorFiles, shared_aligner
from capmetrics_lightning.metrics.lexical.meteor_batches import Side


def meteor_statistics(
    data: MeteorFiles, sentences: list[str], candidates: Tensor, references: Tensor, *, recurring: Side
) -> Tensor:
    """Return METEOR's float64 statistics for pairs of these tokenized sentences. Equal pairs are aligned once."""
    firsts: dict[str, int] = {}
    originals = np.array([firsts.setdefault(text, number) for number, text in enumerate(sentences)], np.int64)
    codes = originals[candidates.cpu().numpy()] * len(sentences) + originals[references.cpu().numpy()]
    codes, rows = np.unique(codes, return_inverse=True)
    statistics = shared_aligner(data).pair_statistics(sentences, *divmod(codes, len(sentences)), recurring=recurring)
    return torch.from_numpy(statistics[rows]).to(candidates.device).double()
