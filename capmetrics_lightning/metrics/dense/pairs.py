"""The pairs of a predicted and a true event, for many videos at once."""

import re
from functools import partial

import torch

from capmetrics_lightning.kernels.ragged import spread, starts_of
from capmetrics_lightning.kernels.temporal import temporal_iou
from capmetrics_lightning.metrics.dense.table import EventTable
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


class EventPairs:
    """Every pair of a predicted and a true event of one video, sorted by predicted and then by true event.

    It also holds the columns of the ``EventTable`` as tensors, under the same names.

    Attributes:
        sentences: Each event's caption, tokenized after all that is not ASCII has become a space.
        predicted: The predicted event of each pair.
        true: Its true event.
        overlaps: Its temporal intersection over union.
    """

    def __init__(self, table: EventTable, device: torch.device) -> None:
        in_ascii = [text if text.isascii() else _NOT_ASCII.sub(" ", text) for text in table.captions.tolist()]
        self.sentences = shared_tokenizer("ptb")(in_ascii)
        tensor = partial(torch.as_tensor, device=device)
        self.videos, self.lists, self.is_true = tensor(table.videos), tensor(table.lists), tensor(table.is_true)
        self.list_sizes, self.list_videos = tensor(table.list_sizes), tensor(table.list_videos)
        self.predicted_counts, self.true_counts = tensor(table.predicted_counts), tensor(table.true_counts)
        first_true = starts_of(self.predicted_counts + self.true_counts) + self.predicted_counts
        self.predicted, self.true = spread(first_true[self.videos], self.true_counts[self.videos] * ~self.is_true)
        times = tensor(table.times)
        self.overlaps = temporal_iou(times[self.predicted], times[self.true])
