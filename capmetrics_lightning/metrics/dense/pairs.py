"""The pairs of a predicted and a true event, for many videos at once."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.rows import Floats, Int64s, bounds_of
from capmetrics_lightning.kernels.temporal import temporal_iou
from capmetrics_lightning.metrics.dense.table import EventTable, joined_ranges
from capmetrics_lightning.metrics.lexical.meteor_aligner import MeteorFiles, shared_aligner
from capmetrics_lightning.metrics.lexical.meteor_batches import Side
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# Predictions that overlap by more than this are guesses at one event.
_REPEATING_OVERLAP = 0.3
_NEIGHBOURS = 8


def checked_thresholds(thresholds: Sequence[float] | float) -> tuple[float, ...]:
    levels: list[Any] = list(thresholds) if isinstance(thresholds, list | tuple) else [thresholds]
    are_numbers = all(isinstance(level, int | float) and not isinstance(level, bool) for level in levels)
    if not (levels and are_numbers and all(0 <= level < 1 for level in levels)):
        raise ValueError(f"thresholds must be numbers from 0 to below 1, such as [0.3, 0.5], not {thresholds!r}.")
    return tuple(sorted(map(float, levels)))


class EventPairs:
    """Every pair of a predicted and a true event of one video, sorted by predicted and then by true event.

    Attributes:
        predicted: The predicted event of each pair.
        true: Its true event.
        overlaps: Its temporal intersection over union.
    """

    def __init__(self, table: EventTable) -> None:
        self.table = table
        first_true = bounds_of(table.list_sizes)[table.predicted_lists + 1]
        partners = table.true_counts[table.videos] * ~table.is_true
        self.predicted = np.arange(len(partners)).repeat(partners)
        self.true = joined_ranges(first_true[table.videos], partners)
        self.overlaps = temporal_iou(table.times[self.predicted], table.times[self.true])

    @cached_property
    def sentences(self) -> list[str]:
        """Each event's caption, tokenized after all that is not ASCII has become a space."""
        captions = self.table.captions.tolist()
        return shared_tokenizer("ptb")([text if text.isascii() else _NOT_ASCII.sub(" ", text) for text in captions])

    def overlaps_without_repeats(self) -> Floats:
        """Return ``overlaps``, but let predictions that overlap each other meet only their nearest true event.

        Matching one to one would let each copy of a long guess take another true event.
        """
        times, lists = self.table.times, self.table.lists
        order = np.lexsort((times[:, 1], times[:, 0], lists))
        repeats = np.zeros(len(times), bool)
        for step in range(1, _NEIGHBOURS + 1):
            ones, others = order[:-step], order[step:]
            near = (lists[ones] == lists[others]) & (temporal_iou(times[ones], times[others]) > _REPEATING_OVERLAP)
            repeats[ones[near]] = repeats[others[near]] = True
        best = np.lexsort((-self.overlaps, self.predicted))
        best = best[np.unique(self.predicted[best], return_index=True)[1]]
        nearest = np.zeros(len(times), np.int64)
        nearest[self.predicted[best]] = self.true[best]
        # True events may have the same times.
        is_nearest = (times[self.true] == times[nearest[self.predicted]]).all(1)
        return np.where(is_nearest | ~repeats[self.predicted], self.overlaps, 0)


def best_f_scores(table: EventTable, match: Callable[[EventPairs], Floats]) -> Tensor:
    """Return each video's F, precision and recall against the annotation that gives it the highest F.

    ``match`` gets videos of one annotation each, and gives the total weight of each one's matches.
    """
    split = table.split_annotations()
    totals = np.concatenate([match(EventPairs(part)) for part in split.in_parts()])
    precision, recall = totals / split.predicted_counts.clip(1), totals / split.true_counts
    scores = np.stack([f_measure(precision, recall, 1), precision, recall], axis=1)
    by_video = np.split(scores, (table.list_counts - 1).cumsum()[:-1])
    return torch.from_numpy(np.stack([rows[rows[:, 0].argmax()] for rows in by_video]))


def meteor_statistics(
    data: MeteorFiles, sentences: list[str], candidates: Int64s, references: Int64s, *, recurring: Side
) -> Tensor:
    """Return METEOR's float64 statistics for pairs of these tokenized sentences. Equal pairs are aligned once."""
    firsts: dict[str, int] = {}
    originals = np.array([firsts.setdefault(text, number) for number, text in enumerate(sentences)], np.int64)
    codes, rows = np.unique(originals[candidates] * len(sentences) + originals[references], return_inverse=True)
    statistics = shared_aligner(data).pair_statistics(sentences, *divmod(codes, len(sentences)), recurring=recurring)
    return torch.from_numpy(statistics[rows]).double()
