"""Metrics whose captions spell out their statistics, so that a test can choose them freely."""

import numpy as np
import torch

from capmetrics_lightning import CaptionMetric
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.report import merge_reports


class Mean(CaptionMetric):
    registry_name = "mean"
    needs_references = False

    def measure(self, batch):
        rows = [[float(word) for word in caption.split()] for caption in batch.captions]
        return Measured(torch.tensor(rows, dtype=torch.float64), skipped=[self.skips(row) for row in rows])

    def skips(self, row):
        return False


class Ratio(Mean):
    registry_name = "ratio"

    @staticmethod
    def reduce(totals, count):
        return totals[..., :1] / totals[..., 1:]


class MeanOfPositives(Mean):
    registry_name = "positives"

    def skips(self, row):
        return row[0] <= 0


class Whole(Mean):
    registry_name = "whole"
    resamplable = False


def report_of(rows, *kinds, ids=None):
    captions = [" ".join(map(str, row)) for row in np.reshape(rows, (len(rows), -1)).tolist()]
    return merge_reports([kind().evaluate(captions, ids=ids) for kind in kinds or [Mean]])


def matches_and_lengths(generator, count, rate=0.4):
    """Return rows whose pooled ratio is ``rate`` in the population, with words of one clip that go together."""
    lengths = generator.integers(4, 16, count)
    return np.stack([generator.binomial(lengths, generator.beta(4 * rate, 4 * (1 - rate), count)), lengths], axis=1)
