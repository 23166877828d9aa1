"""The protocol of the ActivityNet Captions challenge."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.events.batch import TimedVideo
from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.lcs import lcs_lengths
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows, pair_bleu_statistics
from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows
from capmetrics_lightning.kernels.tfidf import WeightedClips, pair_cosines
from capmetrics_lightning.metrics.counting import BLEU, METEOR, RougeL
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.dense.pairs import THRESHOLDS, EventPairs, checked_thresholds, meteor_statistics
from capmetrics_lightning.metrics.dense.table import EventTable
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.support.options import true_or_false, whole_number
from capmetrics_lightning.text.tokenizers.word_hashes import hash_numbers, hash_sentences

_SCORES = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider_d", "precision", "recall", "f1")
_ROUGE_BETA = 1.2
_CIDER_SIGMA = 6.0
# The challenge's program draws a random word. Any word that matches nothing gives the same scores.
_NONSENSE = "qzjxwkvhqpfgzb"


class DenseCaptionScores(EventMetric):
    """The scores of the ActivityNet Captions challenge (Krishna et al., 2017), as its program of 2019 has them.

    At each threshold, a predicted event is paired with every true event that it overlaps by that much, or else with
    a nonsense word. Each video is scored as a corpus of such pairs, with document frequencies of its own, and the
    scores are averaged over videos and thresholds. A video without a prediction scores 0.

    The keys are ``dense_bleu_1`` to ``dense_bleu_4``, ``dense_meteor``, ``dense_rouge_l`` and ``dense_cider_d``, which
    a missed event does not lower, and for detection ``dense_precision``, ``dense_recall`` and ``dense_f1``. The last
    is the harmonic mean of the two averages. CIDEr-D runs from 0 to 10, and the others to 1.

    Args:
        thresholds: The levels of temporal intersection over union.
        max_events: How many of a video's predictions count, in their given order.
        video_f1: Add ``dense_video_f1``, the mean of each video's own F1, which TimeChat's evaluator reports as F1.
        unit: As for ``SODA_c``.
        name: Replaces ``dense`` in the keys.

    Example:
        >>> from capmetrics_lightning import Event
        >>> truth = [Event(0, 10, "A dog runs."), Event(10, 20, "It sleeps.")]
        >>> scores = DenseCaptionScores().evaluate([[Event(0, 8, "a dog runs")]], [truth]).corpus
        >>> scores["dense_meteor"], scores["dense_precision"], scores["dense_recall"]
        (0.75, 0.75, 0.375)
    """

    registry_name = "dense"
    fate_of_unpredicted = "score 0"

    def __init__(
        self,
        *,
        thresholds: Sequence[float] | float = THRESHOLDS,
        max_events: int = 1000,
        video_f1: bool = False,
        unit: str | int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        levels = checked_thresholds(thresholds)
        settings = {"thresholds": " ".join(map(str, levels)), "max_events": whole_number("max_events", max_events, 1)}
        true_or_false("video_f1", video_f1)
        super().__init__(name=name, settings=settings | ({"video_f1": True} if video_f1 else {}), unit=unit, **kwargs)
        self.video_f1 = video_f1
        self.thresholds = levels
        self.max_events = max_events

    @property
    def result_keys(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{score}" for score in (*_SCORES, *(["video_f1"] if self.video_f1 else [])))

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        means, video_f1 = (totals / count).tensor_split([_SCORES.index("f1")], dim=-1)
        return torch.cat([means, _f1(means), video_f1], dim=-1)

    def for_reward(self) -> NoReturn:
        raise ValueError(
            "The scores of dense lose nothing for a repeated hit, so a model would cheat them. Reward soda_c or "
            "segment_f1."
        )

    def _is_truncated(self, video: TimedVideo) -> bool:
        return len(video.predicted) > self.max_events

    def _score_videos(self, table: EventTable) -> Tensor:
        parts = map(EventPairs, table.first_predictions(self.max_events).in_parts())
        rows = torch.cat([torch.cat([self._caption_scores(part), self._detection(part)], dim=1) for part in parts])
        return torch.cat([rows, _f1(rows)], dim=1) if self.video_f1 else rows

    def _caption_scores(self, pairs: EventPairs) -> Tensor:
        """Measure once every item that some threshold has: the pairs that overlap, and unpaired predictions."""
        table, sentences = pairs.table, [*pairs.sentences, _NONSENSE]
        near = pairs.overlaps >= self.thresholds[0]
        best = np.zeros(len(table.videos))
        np.maximum.at(best, pairs.predicted, pairs.overlaps)
        unpaired = np.flatnonzero((best < self.thresholds[-1]) & ~table.is_true)
        candidates = np.concatenate([pairs.predicted[near], unpaired])
        references = np.concatenate([pairs.true[near], np.full_like(unpaired, len(pairs.sentences))])
        videos, words = table.videos[candidates], Rows.from_bytes(hash_sentences(sentences))
        captions, truths = words.select(candidates), words.select(references)
        bleu = torch.from_numpy(pair_bleu_statistics(captions, _one_clip_each(truths), USUAL_ORDER))
        rouge = _rouge_l(sentences, candidates, references)
        meteor = meteor_statistics(self._meteor_data, sentences, candidates, references, recurring="references")
        captions, truths = _hashed_with_video(captions, videos), _hashed_with_video(truths, videos)

        def by_video(values: Tensor, chosen: Int64s) -> Tensor:
            totals = values.new_zeros(len(table), values.shape[1])
            return totals.index_add_(0, torch.from_numpy(videos[chosen]), values[torch.from_numpy(chosen)])

        scores = []
        for threshold in self.thresholds:
            chosen = np.flatnonzero(np.concatenate([pairs.overlaps[near] >= threshold, best[unpaired] < threshold]))
            items = np.bincount(videos[chosen], minlength=len(table))
            # An unpaired prediction is a document of its video, but shares no n-gram with anything.
            paired, cider = chosen[chosen < near.sum()], np.zeros(len(candidates))
            # A table has one number of documents, so videos that have as many are scored together.
            for documents in np.unique(items[videos[paired]]).tolist():
                group = paired[items[videos[paired]] == documents]
                cider[group] = _cider_d(captions.select(group), truths.select(group), documents)
            pooled = BLEU.reduce(by_video(bleu, chosen), 1), METEOR.reduce(by_video(meteor, chosen), 1)
            sums = by_video(torch.from_numpy(np.stack([rouge, cider], axis=1)), chosen)
            scores.append(torch.cat([*pooled, sums / torch.from_numpy(items.clip(1)[:, None])], dim=1))
        return torch.stack(scores).mean(0)

    def _detection(self, pairs: EventPairs) -> Tensor:
        """Precision and recall each take the annotation that suits them best."""
        table, lists = pairs.table, len(pairs.table.list_sizes)
        scores = []
        for threshold in self.thresholds:
            # Unlike the caption scores, detection leaves out a pair that lies on the threshold.
            hit = pairs.overlaps > threshold
            predicted, true = pairs.predicted[hit], pairs.true[hit]
            right = np.unique(predicted * lists + table.lists[true]) % lists
            precision = np.bincount(right, minlength=lists) / table.predicted_counts[table.list_videos].clip(1)
            recall = np.bincount(table.lists[np.unique(true)], minlength=lists) / table.list_sizes.clip(1)
            scores.append(np.maximum.reduceat(np.stack([precision, recall], axis=1), table.predicted_lists))
        return torch.from_numpy(np.stack(scores)).mean(0)


def _f1(scores: Tensor) -> Tensor:
    """Return the harmonic mean of the last two columns, the precision and the recall."""
    return f_measure(scores[..., -2:-1], scores[..., -1:], 1)


def _one_clip_each(references: Rows) -> Clips:
    return Clips(references, np.arange(len(references.bounds)))


def _rouge_l(sentences: list[str], candidates: Int64s, references: Int64s) -> Floats:
    words = Rows.from_bytes(hash_sentences(sentences, RougeL.word_separator))
    captions, truths = words.select(candidates), words.select(references)
    common = lcs_lengths(captions, _one_clip_each(truths))
    return f_measure(common / captions.lengths, common / truths.lengths, _ROUGE_BETA)


def _hashed_with_video(sentences: Rows, videos: Int64s) -> Rows:
    """Make a word differ from video to video, so that one table keeps their document frequencies apart."""
    return Rows(hash_numbers(sentences.values + videos.repeat(sentences.lengths)), sentences.bounds)


def _cider_d(captions: Rows, references: Rows, documents: int) -> Floats:
    clips = _one_clip_each(references)
    table = FrequencyTable.counted(clips)._replace(documents=documents)
    weighted = WeightedClips.of(references, clips.bounds, table)
    _, means = pair_cosines(ngram_rows(captions, USUAL_ORDER), 1, clips.bounds[:-1], weighted, table, _CIDER_SIGMA)
    return SCALE * means[:, 0]
