"""What captions score that never saw their video."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from capmetrics_lightning.analysis.fixed_text import Material, search_fixed_text
from capmetrics_lightning.data.batch import as_list, check_batch
from capmetrics_lightning.data.formats.loading import Source
from capmetrics_lightning.metrics.lexical.base import TokenizedScorer
from capmetrics_lightning.scoring.evaluation import prepare_evaluation
from capmetrics_lightning.scoring.inputs import Samples
from capmetrics_lightning.scoring.registry import MetricLike, is_lower_better
from capmetrics_lightning.scoring.report import Report, main_keys, merge_reports, score_directions
from capmetrics_lightning.scoring.scorer import AnyTarget, Predictions, Scorer
from capmetrics_lightning.support.warning_types import warning_once, without_warnings
from capmetrics_lightning.text.cleaning import Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

# How many texts the search tries, and on how many clips. A judge's replies are paid for.
_EFFORT_BY_COUNTING, _EFFORT_WITH_A_MODEL, _EFFORT_WITH_A_JUDGE = (120, 100), (30, 16), (6, 8)
_CLIPS_WITH_PARAGRAPHS = 16
_CLIPS_READ = 500
_EVENT_LISTS_TRIED = 6


class BlindBaselines(dict[str, Report]):
    """The ``Report`` of ``"shuffled"`` captions, and that of a ``"constant"`` one.

    Attributes:
        main_keys: Those in which a system must be above the floor. Parts of a score and diagnostics are not among them.
    """

    def __init__(self, reports: Mapping[str, Report], metrics: Sequence[Scorer]) -> None:
        super().__init__(reports)
        self.main_keys = [
            key
            for metric in metrics
            if metric.needs_references or metric.needs_videos
            for key in main_keys(metric.name, metric.result_keys)
        ]

    @property
    def floor(self) -> dict[str, float]:
        """The best of their scores, by key. A key of which neither more nor less is better has none."""
        floor = {}
        for key, is_higher_better in score_directions(*self.values()).items():
            scores = [one.corpus[key] for one in self.values() if math.isfinite(one.corpus.get(key, math.nan))]
            if scores and is_higher_better is not None:
                floor[key] = max(scores) if is_higher_better else min(scores)
        return floor

    def not_above(self, scores: Mapping[str, float]) -> list[str]:
        """Return the main keys in which these corpus scores are no better than the floor."""
        directions = score_directions(*self.values())
        margins = {
            key: (scores.get(key, math.nan) - floor) * (1 if directions[key] else -1)
            for key, floor in self.floor.items()
            if key in self.main_keys
        }
        # No count of faults, such as of invented objects, can be below 0.
        return [key for key, margin in margins.items() if margin <= 1e-9 and (directions[key] or scores[key])]

    def notes(self, scores: Mapping[str, float], name: str = "The system") -> list[str]:
        """Say so if these corpus scores are not all above the floor."""
        keys = ", ".join(self.not_above(scores))
        return [f"{name} is not above its floor in {keys}: captions that never saw the video do as well."] * bool(keys)


@warning_once()
def blind_baselines(
    predictions: Mapping[Any, Any] | Predictions | Source,
    references: AnyTarget | Source | Sequence[Source] | None = None,
    metrics: Sequence[MetricLike] | MetricLike | None = None,
    *,
    videos: Any = None,
    intersect: bool = False,
    clean: Clean = True,
    tokenizer: TokenizerChoice | None = None,
    encoding: str | None = None,
) -> BlindBaselines:
    """Score captions that never saw their video. The arguments are those of ``evaluate``.

    Returns:
        A ``Report`` under ``"shuffled"``, in which each clip has another clip's prediction, and one under
        ``"constant"``, in which all clips have the best single caption that a short search finds. Each metric gets a
        search of its own. The report's ``captions`` are those of the first, and its ``details`` name the others.

    Example:
        >>> references = {"a": ["a dog runs"], "b": ["a cat runs"], "c": ["a fox runs"]}
        >>> blind = blind_baselines({"a": "a dog", "b": "a cat", "c": "a fox"}, references, ["rouge_l"])
        >>> round(blind["shuffled"].corpus["rouge_l"], 3)
        0.386
        >>> blind.notes({"rouge_l": 0.772})
        ['The system is not above its floor in rouge_l: captions that never saw the video do as well.']
    """
    chosen, samples, videos = prepare_evaluation(
        predictions, references, metrics, videos, intersect, clean, tokenizer, encoding
    )
    return find_baselines(chosen, [samples], videos)[0]


def find_baselines(metrics: Sequence[Scorer], runs: Sequence[Samples], videos: Any) -> list[BlindBaselines]:
    """Return those of each run. Runs on the same clips share one search."""
    constant: dict[frozenset[str], Report] = {}
    found = []
    for run in runs:
        shuffled = merge_reports([shuffled_report(metric, run, videos) for metric in metrics])
        if (clips := frozenset(run.ids or ())) not in constant:
            constant[clips] = _with_each_caption([constant_report(metric, run, videos) for metric in metrics])
        found.append(BlindBaselines({"shuffled": shuffled, "constant": constant[clips]}, metrics))
    return found


def shuffled_report(metric: Scorer, samples: Samples, videos: Any) -> Report:
    """Score each clip with another's prediction."""
    predictions, order = as_list(samples.predictions, "preds", "caption"), _random_order(samples)
    if len(order) < 2:
        raise ValueError("A floor needs at least two clips, so that each can get another's caption.")
    giver = dict(zip(order, [*order[1:], order[0]], strict=True))
    moved = [predictions[giver[position]] for position in range(len(order))]
    return _quietly(metric, Samples(moved, samples.target, samples.ids), videos)


def constant_report(metric: Scorer, samples: Samples, videos: Any) -> Report:
    """Score all clips with the best single prediction that a short search finds."""
    predictions, order = as_list(samples.predictions, "preds", "caption"), _random_order(samples)

    def report(prediction: Any, part: Samples, part_videos: Any) -> Report:
        return _quietly(metric, Samples([prediction] * len(part.predictions), part.target, part.ids), part_videos)

    if metric.takes_events:
        tried = (report(predictions[position], samples, videos) for position in order[:_EVENT_LISTS_TRIED])
        return max(tried, key=lambda found: _merit(metric, found))
    captions, _ = metric.cleaning.within_limit(metric.cleaning(predictions))
    has_references = samples.target is not None
    clips = check_batch(captions, samples.target, samples.ids, metric=metric.name, needs_references=has_references)
    texts = metric.cleaning.references(clips.references) if has_references else [[text] for text in captions]
    is_quick = isinstance(metric, TokenizedScorer) and not (metric.requirements and metric.requirements.extras)
    tries, count = _EFFORT_BY_COUNTING if is_quick else _EFFORT_WITH_A_MODEL
    tries, count = _EFFORT_WITH_A_JUDGE if metric.asks_judge else (tries, count)
    # The search is scored on the first clips. If there are enough others, it takes its words from those alone.
    others = order[count:] if len(order) >= 2 * count else order
    material = Material([texts[position] for position in others[:_CLIPS_READ]])
    few = order[: min(count, _CLIPS_WITH_PARAGRAPHS) if material.is_of_paragraphs else count]

    def of_few(column: Any) -> Any:
        is_listed = hasattr(column, "__len__") and not isinstance(column, str | Mapping) and len(column)
        return [column[position] for position in few] if is_listed else column

    part = Samples(few, of_few(clips.references) or None, of_few(clips.ids))
    [(commonest, _)] = Counter(captions[position] for position in order).most_common(1)
    best = search_fixed_text(
        lambda text: _merit(metric, report(text, part, of_few(videos))), material, tries, first=[str(commonest)]
    )
    return report(best, samples, videos)


def _random_order(samples: Samples) -> list[int]:
    """Return the samples' positions in an order that depends on their ids alone."""
    positions = range(len(samples.predictions))
    order = sorted(positions, key=samples.ids.__getitem__) if samples.ids else list(positions)
    random.Random(0).shuffle(order)
    return order


def _quietly(metric: Scorer, samples: Samples, videos: Any) -> Report:
    """A warning about these captions would be taken for one about the user's."""
    with without_warnings():
        return metric.evaluate(samples.predictions, samples.target, ids=samples.ids, videos=videos)


def _merit(metric: Scorer, report: Report) -> float:
    """Return the metric's main score, with more being better. Of BLEU's, that is the last."""
    key = main_keys(metric.name, metric.result_keys)[-1]
    score = report.corpus.get(key, math.nan) * (-1 if is_lower_better(metric, key) else 1)
    return score if math.isfinite(score) else -math.inf


def _with_each_caption(reports: list[Report]) -> Report:
    merged = replace(merge_reports(reports), captions=reports[0].captions)
    for report in reports[1:]:
        for name in report.statistics:
            for clip, caption in report.captions.items() if report.captions != merged.captions else ():
                details = merged.details.setdefault(clip, {})
                details[name] = "\n".join(filter(None, [f"its caption: {caption}", details.get(name)]))
    return merged
