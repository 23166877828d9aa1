"""The sentences of a video, scored as one paragraph."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.events.batch import EventBatch
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, check_caption_length
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.meteor.statistics import COLUMNS as METEOR_COLUMNS
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER
from capmetrics_lightning.metrics.counting import BLEU, METEOR
from capmetrics_lightning.metrics.dense.base import EventMetric
from capmetrics_lightning.metrics.dense.table import EventTable
from capmetrics_lightning.metrics.diagnostic.repeated_ngrams import repeated_share
from capmetrics_lightning.metrics.lexical.bleu import BLEUScorer
from capmetrics_lightning.metrics.lexical.cider import CIDErDScorer
from capmetrics_lightning.metrics.lexical.meteor import METEORScorer
from capmetrics_lightning.metrics.lexical.rouge_l import RougeLScorer
from capmetrics_lightning.scoring.scorer import unchecked_statistics
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.warning_types import InputWarning, warn

_SCORES = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider_d", "repetition_4")
_LOWER_LETTERS = bytes(code if bytes([code]).isalpha() else ord(" ") for code in range(256)).lower()


class ParagraphScores(EventMetric):
    """The paragraph scores of video paragraph captioning (Xiong et al., 2018; Lei et al., 2020).

    A video's sentences are joined, and each annotation gives one reference; references may also be paragraphs without
    times. Words are runs of the letters A to Z, in lower case. All videos form one corpus, in which a video without
    a prediction has the empty paragraph.

    The keys are ``paragraph_bleu_1`` to ``paragraph_bleu_4``, ``paragraph_meteor``, ``paragraph_rouge_l``,
    ``paragraph_cider_d`` and ``paragraph_repetition_4``. The last, of which less is better, is the share of the
    4-grams within a video's sentences that repeat an earlier one, averaged over the videos that have predicted events.

    Args:
        sort_by_time: Join the predicted sentences in order of their start, and not as they are given.
        name: Replaces ``paragraph`` in the keys.

    Example:
        >>> from capmetrics_lightning import Event
        >>> predicted = [[Event(0, 5, "A dog runs fast."), Event(5, 9, "A dog runs fast.")], [Event(0, 3, "It rains.")]]
        >>> scores = ParagraphScores().score(predicted, [["A dog runs fast. It stops by a tree."], ["It rains."]])
        >>> scores["paragraph_repetition_4"].tolist(), scores["paragraph_rouge_l"][1].item()
        ([0.5, 0.0], 1.0)
    """

    registry_name = "paragraph"
    takes_paragraphs = True
    fate_of_unpredicted = "are scored as empty paragraphs"

    def __init__(self, *, sort_by_time: bool = False, name: str | None = None, **kwargs: Any) -> None:
        true_or_false("sort_by_time", sort_by_time)
        super().__init__(name=name, settings={"sort_by_time": sort_by_time}, **kwargs)
        self.sort_by_time = sort_by_time

    @property
    def result_keys(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{score}" for score in _SCORES)

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        return self.result_keys[-1:]

    @property
    def depends_on_corpus(self) -> bool:
        return True

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        bleu, meteor, means, repetition, predicted = totals.split([2 * USUAL_ORDER + 1, METEOR_COLUMNS, 2, 1, 1], -1)
        pooled = BLEU.reduce(bleu, count), METEOR.reduce(meteor, count)
        return torch.cat([*pooled, means / count, repetition / predicted.clamp(min=1)], dim=-1)

    def _checked(self, preds: Any, target: Any, ids: Any) -> EventBatch:
        batch = super()._checked(preds, target, ids)
        for position, video in enumerate(batch.timed):
            # Spelled out, the events are longer than their paragraph.
            if max(len(batch.captions[position]), *map(len, batch.references[position])) <= MAX_CAPTION_CHARACTERS:
                continue
            for events in (video.predicted, *video.annotations):
                paragraph = "".join(event.caption for event in events)
                check_caption_length(paragraph, f"A paragraph of {sample_name(position, batch.ids)}")
        return batch

    def _score_videos(self, table: EventTable) -> Tensor:
        in_order = table.by_start(annotations_too=False)
        if self.sort_by_time:
            table = in_order
        elif unsorted := len(np.unique(table.videos[table.times[:, 0] != in_order.times[:, 0]])):
            warn(
                InputWarning,
                f"In {unsorted} of {len(table)} videos the predicted events are not in order of time. ParagraphScores "
                "joins them as given, as the protocol says. Its option sort_by_time sorts them.",
                topic="events out of order",
            )
        sentences = table.captions.tolist()
        paragraphs = [_words(" ".join(sentences[events])) for events in table.by_list()]
        firsts, counts = table.predicted_lists.tolist(), table.list_counts.tolist()
        references = [ClipReferences(paragraphs[at + 1 : at + count]) for at, count in zip(firsts, counts, strict=True)]
        if len(set(references)) == 1:
            self._withhold(
                "Its CIDEr-D would be 0 for any paragraph: it weighs n-grams by how few videos have them (idf), and "
                "here all have the same references. Score the whole split together."
            )
        batch = Batch([paragraphs[first] for first in firsts], None, references)
        kinds = BLEUScorer, METEORScorer, RougeLScorer, CIDErDScorer
        columns = [unchecked_statistics(kind(tokenizer="none"), batch) for kind in kinds]
        predicted = map(list(table.by_list()).__getitem__, firsts)
        words = ([_words(sentence).split() for sentence in sentences[events]] for events in predicted)
        rows = [[repeated_share(video, USUAL_ORDER), bool(video)] for video in words]
        return torch.from_numpy(np.concatenate([*columns, rows], axis=1))


def _words(text: str) -> str:
    return " ".join(text.encode("ascii", "replace").translate(_LOWER_LETTERS).decode().split())
