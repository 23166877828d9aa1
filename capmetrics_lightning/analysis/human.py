"""How the references score against each other."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from capmetrics_lightning.data.references import References, as_references
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.scoring.default_set import default_metric_names, reference_traits
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.scorer import Scorer, reduce_array
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import CoverageWarning, warn, warning_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning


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


@warning_once()
def human_baseline(
    references: Mapping[Any, Sequence[str]],
    metrics: Sequence[MetricLike] | MetricLike | None = None,
    *,
    videos: Any = None,
    clean: Clean = True,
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
        clean: False keeps blank references, and start and end markers.

    Example:
        >>> references = {"a": ["a dog", "a cat"], "b": ["rain falls", "rain falls", "rain falls"]}
        >>> human_baseline(references, ["rouge_l"]).corpus
        {'rouge_l': 0.75}
    """
    cleaning, checked = Cleaning(clean), as_references(references)
    cleaned = cleaning.references_by_id(checked)
    named = default_metric_names(reference_traits(list(cleaned.values()))) if metrics is None else metrics
    chosen = [metric.with_defaults(cleaning) for metric in make_metrics(named, stateless=True)]
    clips = {name: list(texts) for name, texts in cleaned.items() if len(texts) > 1}
    if not clips:
        raise ValueError("A human baseline needs clips with at least two references, and there are none.")
    single = [name for name in checked if name not in clips]
    if single:
        warn(
            CoverageWarning,
            f"{len(single)} of {len(checked)} clips have one reference and are left out of the human baseline: "
            f"{some(single)}. Score a model on the same clips before comparing.",
        )
    rounds = max(map(len, clips.values()))
    if videos is not None:
        videos = checked.locate_videos(videos)
    tallies = [_Tally(metric) for metric in chosen]
    for turn in range(rounds):
        rest = {name: list(texts) for name, texts in clips.items()}
        held_out = [texts.pop(turn % len(texts)) for texts in rest.values()]
        others, fresh = References(rest), {name for name, texts in clips.items() if turn < len(texts)}
        for metric, tally in zip(chosen, tallies, strict=True):
            tally.add(metric.evaluate(held_out, others, ids=list(clips), videos=videos), fresh)
    counts = {
        "scored": len(clips),
        "single_reference": len(single),
        "skipped": max(len(clips) - len(tally.turns) for tally in tallies),
        "held_out": sum(map(len, clips.values())),
        "empty": sum(not text.strip() for texts in clips.values() for text in texts),
        "duplicated": sum(texts.count(text) > 1 for texts in clips.values() for text in texts),
        "rounds": rounds,
    }
    return HumanBaseline({key: score for tally in tallies for key, score in tally.scores().items()}, counts)


class _Tally:
    """What one metric has found in the rounds so far."""

    def __init__(self, metric: Scorer) -> None:
        self._metric = metric
        self._sums: dict[str, Floats] = {}
        self._by_round: list[list[float]] = []
        self._is_withheld = False
        self.turns: Counter[str] = Counter()

    def add(self, report: Report, fresh: Container[str]) -> None:
        """``fresh`` holds the clips whose reference has not been held out before."""
        self._is_withheld |= not report.corpus
        if self._is_withheld:
            return
        self._by_round.append([report.corpus[key] for key in self._metric.result_keys])
        for name, row in report.statistics[self._metric.name].rows.items():
            if name in fresh:
                self._sums[name] = self._sums.get(name, 0.0) + np.array(row, dtype=np.float64)
                self.turns[name] += 1

    def scores(self) -> dict[str, float]:
        if self._is_withheld:
            return dict.fromkeys(self._metric.result_keys, np.nan)
        if self._metric.resamplable:
            totals = np.sum([row / self.turns[name] for name, row in self._sums.items()], axis=0)
            scores = reduce_array(type(self._metric), totals, len(self._sums)).tolist()
        else:
            scores = np.mean(self._by_round, axis=0).tolist()
        return dict(zip(self._metric.result_keys, scores, strict=True))
