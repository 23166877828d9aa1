"""The pairs of a predicted and a true event, for many videos at once."""

import re

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.kernels.rows import Int64s, bounds_of
from capmetrics_lightning.kernels.temporal import temporal_iou
from capmetrics_lightning.metrics.dense.table import EventTable, joined_ranges
from capmetrics_lightning.metrics.lexical.meteor_aligner import MeteorFiles, shared_aligner
from capmetrics_lightning.metrics.lexical.meteor_batches import Side
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


class EventPairs:
    """Every pair of a predicted and a true event of one video, sorted by predicted and then by true event.

    Attributes:
        sentences: Each event's caption, tokenized after all that is not ASCII has become a space.
        predicted: The predicted event of each pair.
        true: Its true event.
        overlaps: Its temporal intersection over union.
    """

    def __init__(self, table: EventTable) -> None:
        in_ascii = [text if text.isascii() else _NOT_ASCII.sub(" ", text) for text in table.captions.tolist()]
        self.sentences = shared_tokenizer("ptb")(in_ascii)
        self.table = table
        first_true = bounds_of(table.list_sizes)[table.predicted_lists + 1]
        partners = table.true_counts[table.videos] * ~table.is_true
        self.predicted = np.arange(len(partners)).repeat(partners)
        self.true = joined_ranges(first_true[table.videos], partners)
        self.overlaps = temporal_iou(table.times[self.predicted], table.times[self.true])


def meteor_statistics(
    data: MeteorFiles, sentences: list[str], candidates: Int64s, references: Int64s, *, recurring: Side
) -> Tensor:
    """Return METEOR's float64 statistics for pairs of these tokenized sentences. Equal pairs are aligned once."""
    firsts: dict[str, int] = {}
    originals = np.array([firsts.setdefault(text, number) for number, text in enumerate(sentences)], np.int64)
    codes, rows = np.unique(originals[candidates] * len(sentences) + originals[references], return_inverse=True)
    statistics = shared_aligner(data).pair_statistics(sentences, *divmod(codes, len(sentences)), recurring=recurring)
    return torch.from_numpy(statistics[rows]).double()
