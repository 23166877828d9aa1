"""The protocol of the ActivityNet Captions challenge."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.events.batch import TimedVideo
from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.lcs import lcs_lengths
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER
from capmetrics_lightning.kernels.overlap import f_measure
from capmetrics_lightning.kernels.paired_ngrams import PairedNgrams
from capmetrics_lightning.kernels.ragged import Ragged, max_by, sum_by
from capmetrics_lightning.kernels.rows import Rows, bounds_of
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.dense.meteor_pairs import meteor_statistics
from capmetrics_lightning.metrics.dense.pairs import EventPairs
from capmetrics_lightning.metrics.dense.table import EventTable
from capmetrics_lightning.metrics.lexical.bleu import BLEU
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.metrics.lexical.meteor import METEOR
from capmetrics_lightning.metrics.lexical.rouge_l import RougeL
from capmetrics_lightning.support.options import true_or_false, whole_number
from capmetrics_lightning.text.tokenizers.word_hashes import hash_sentences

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
    # Pickles of the first release lack it.
    video_f1 = False

    def __init__(
        self,
        *,
        thresholds: Sequence[float] | float = (0.3, 0.5, 0.7, 0.9),
        max_events: int = 1000,
        video_f1: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        levels: list[Any] = list(thresholds) if isinstance(thresholds, list | tuple) else [thresholds]
        are_numbers = all(isinstance(level, int | float) and not isinstance(level, bool) for level in levels)
        if not (levels and are_numbers and all(0 <= level < 1 for level in levels)):
            raise ValueError(f"thresholds must be numbers from 0 to below 1, such as [0.3, 0.5], not {thresholds!r}.")
        levels = sorted(map(float, levels))
        settings = {"thresholds": " ".join(map(str, levels)), "max_events": whole_number("max_events", max_events, 1)}
        true_or_false("video_f1", video_f1)
        super().__init__(name=name, settings=settings | ({"video_f1": True} if video_f1 else {}), **kwargs)
        self.video_f1 = video_f1
        self.thresholds = tuple(levels)
        self.max_events = max_events

    @property
    def result_keys(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{score}" for score in (*_SCORES, *(["video_f1"] if self.video_f1 else [])))

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        means, video_f1 = (totals / count).tensor_split([_SCORES.index("f1")], dim=-1)
        return torch.cat([means, _f1(means), video_f1], dim=-1)

    def _is_truncated(self, video: TimedVideo) -> bool:
        return len(video.predicted) > self.max_events

    def _score_videos(self, table: EventTable) -> Tensor:
        parts = (EventPairs(part, self.work_device) for part in table.first_predictions(self.max_events).in_parts())
        rows = torch.cat([torch.cat([self._caption_scores(part), self._detection(part)], dim=1) for part in parts])
        return torch.cat([rows, _f1(rows)], dim=1) if self.video_f1 else rows

    def _caption_scores(self, pairs: EventPairs) -> Tensor:
        """Measure once every item that some threshold has: the pairs that overlap, and the lone predictions."""
        near = pairs.overlaps >= self.thresholds[0]
        predicted, true, overlaps = pairs.predicted[near], pairs.true[near], pairs.overlaps[near]
        best = max_by(pairs.predicted, pairs.overlaps, len(pairs.videos))
        lone = ((best < self.thresholds[-1]) & ~pairs.is_true).nonzero().squeeze(1)
        candidates = torch.cat([predicted, lone])
        references = torch.cat([true, torch.full_like(lone, len(pairs.videos))])
        owners, size = pairs.videos[candidates], len(pairs.predicted_counts)

        def with_lone(values: Tensor, fill: int = 0) -> Tensor:
            return torch.cat([values, values.new_full((len(lone), *values.shape[1:]), fill)]).double()

        def by_video(values: Tensor, chosen: Tensor) -> Tensor:
            return values.new_zeros(size, values.shape[1]).index_add_(0, owners[chosen], values[chosen])

        words = Ragged.from_bytes(hash_sentences(pairs.sentences), self.work_device)
        ngrams = PairedNgrams(words, pairs.videos, pairs.is_true, predicted, true, USUAL_ORDER)
        totals = (words.lengths[candidates, None] - torch.arange(USUAL_ORDER, device=words.device)).clamp(min=0)
        bleu = torch.cat([with_lone(ngrams.clipped_matches()), totals, with_lone(words.lengths[true, None], 1)], dim=1)
        sentences = [*pairs.sentences, _NONSENSE]
        meteor = meteor_statistics(self._meteor_data, sentences, candidates, references, recurring="references")
        rouge = with_lone(_rouge_l(pairs.sentences, predicted, true))

        scores = []
        for threshold in self.thresholds:
            paired = overlaps >= threshold
            chosen = torch.cat([paired, best[lone] < threshold])
            items = sum_by(owners, chosen.long(), size)
            cider = SCALE * with_lone(ngrams.clipped_cosines(paired, items, _CIDER_SIGMA))
            pooled = BLEU.reduce(by_video(bleu, chosen), 1), METEOR.reduce(by_video(meteor, chosen), 1)
            means = by_video(torch.stack([rouge, cider], dim=1), chosen) / items.clamp(min=1)[:, None]
            scores.append(torch.cat([*pooled, means], dim=1))
        return torch.stack(scores).mean(0)

    def _detection(self, pairs: EventPairs) -> Tensor:
        """Precision and recall each take the annotation that suits them best."""
        lists, size = len(pairs.list_sizes), len(pairs.predicted_counts)
        predictions = pairs.predicted_counts[pairs.list_videos].clamp(min=1)
        scores = []
        for threshold in self.thresholds:
            # Unlike the caption scores, detection leaves out a pair that lies on the threshold.
            hit = pairs.overlaps > threshold
            predicted, true = pairs.predicted[hit], pairs.true[hit]
            right = (predicted * lists + pairs.lists[true]).unique_consecutive() % lists
            precision = torch.bincount(right, minlength=lists).double() / predictions
            found = torch.bincount(pairs.lists[true.unique()], minlength=lists).double()
            recall = found / pairs.list_sizes.clamp(min=1)
            scores.append(torch.stack([max_by(pairs.list_videos, share, size) for share in (precision, recall)], dim=1))
        return torch.stack(scores).mean(0)


def _f1(scores: Tensor) -> Tensor:
    """Return the harmonic mean of the last two columns, the precision and the recall."""
    return f_measure(scores[..., -2:-1], scores[..., -1:], 1)


def _rouge_l(sentences: list[str], candidates: Tensor, references: Tensor) -> Tensor:
    if not len(candidates):
        return candidates.double()
    words = Rows.from_bytes(hash_sentences(sentences, RougeL.word_separator))
    distinct, counts = (part.numpy() for part in candidates.cpu().unique_consecutive(return_counts=True))
    captions, partners = words.select(distinct), words.select(references.cpu().numpy())
    common = lcs_lengths(captions, Clips(partners, bounds_of(counts)))
    scores = f_measure(common / captions.lengths.repeat(counts), common / partners.lengths, _ROUGE_BETA)
    return torch.from_numpy(scores).to(candidates.device)
