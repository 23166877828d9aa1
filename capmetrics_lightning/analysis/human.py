"""How the references score against each other."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch

from capmetrics_lightning.analysis.reduction import Floats
from capmetrics_lightning.data.ids import some
from capmetrics_lightning.data.references import as_references
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.registry import make_metrics


@dataclass(frozen=True)
class HumanBaseline:
    """The scores of held-out references.

    Attributes:
        corpus: The score of the whole set, by key.
        counts: How many clips were ``scored``, had a ``single_reference`` and were left out, or were ``skipped`` by a
            metric; how many references were ``held_out``, and how many of those are ``empty``, or ``duplicated``
            letter for letter among the others; and the number of ``rounds``.
    """

    corpus: dict[str, float]
    counts: dict[str, int]


def human_baseline(
    references: Mapping[Any, Sequence[str]],
    metrics: Sequence[str | CaptionMetric] | str | CaptionMetric | None = None,
    *,
    videos: Any = None,
) -> HumanBaseline:
    """Score each reference against the other references of its clip.

    In round k every clip holds out its k-th reference, starting over if it has fewer, and the whole set is scored
    against the rest, which alone give CIDEr's idf. A clip's statistics are averaged over its references, each taken
    once, and then reduced as a corpus: every clip weighs the same, as it does for a model. A metric that describes
    the set as a whole, such as its vocabulary, gives the mean over the rounds.

    Args:
        references: The references of each id. Clips with only one are left out, with a warning.
        metrics: Registry names and metric instances; by default the usual ones of a captioning paper.
        videos: A folder or mapping in which the visual metrics look up ids.

    Example:
        >>> references = {"a": ["a dog", "a cat"], "b": ["rain falls", "rain falls", "rain falls"]}
        >>> human_baseline(references, ["rouge_l"]).corpus
        {'rouge_l': 0.75}
    """
    chosen, checked = make_metrics(metrics), as_references(references)
    clips = {name: list(texts) for name, texts in checked.items() if len(texts) > 1}
    if not clips:
        raise ValueError("A human baseline needs clips with at least two references, and there are none.")
    single = [name for name in checked if name not in clips]
    if single:
        warnings.warn(
            f"{len(single)} of {len(checked)} clips have one reference and are left out of the human baseline: "
            f"{some(single)}. Score a model on the same clips before comparing.",
            stacklevel=2,
        )
    rounds = max(map(len, clips.values()))
    corpus: dict[str, float] = {}
    skipped = 0
    for metric in chosen:
        scores, scored = _held_out_scores(metric, clips, rounds, videos)
        corpus.update(zip(metric.result_keys, scores, strict=True))
        skipped = max(skipped, len(clips) - scored)
    counts = {
        "scored": len(clips),
        "single_reference": len(single),
        "skipped": skipped,
        "held_out": sum(map(len, clips.values())),
        "empty": sum(not text.strip() for texts in clips.values() for text in texts),
        "duplicated": sum(texts.count(text) > 1 for texts in clips.values() for text in texts),
        "rounds": rounds,
    }
    return HumanBaseline(corpus, counts)


def _held_out_scores(
    metric: CaptionMetric, clips: dict[str, list[str]], rounds: int, videos: Any
) -> tuple[list[float], int]:
    """Return the scores, and the number of clips behind them."""
    sums: dict[str, Floats] = {}
    turns: dict[str, int] = {}
    by_round = []
    for turn in range(rounds):
        others = [list(texts) for texts in clips.values()]
        held_out = [texts.pop(turn % len(texts)) for texts in others]
        report = metric.evaluate(held_out, others, ids=list(clips), videos=videos)
        by_round.append([report.corpus[key] for key in metric.result_keys])
        for name, row in report.statistics[metric.name].rows.items():
            if turn < len(clips[name]):
                sums[name] = sums.get(name, 0.0) + np.array(row, dtype=np.float64)
                turns[name] = turns.get(name, 0) + 1
    if not metric.resamplable:
        return [fmean(scores) for scores in zip(*by_round, strict=True)], report.counts["scored"]
    totals = np.sum([sums[name] / turns[name] for name in sums], axis=0)
    return metric.reduce(torch.from_numpy(totals), len(sums)).tolist(), len(sums)
