"""The two hooks of a task in lmms-eval."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from capmetrics_lightning.evaluation.scorer import CaptionScorer
from capmetrics_lightning.rewards.completions import references_in_cell
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.support.ids import clip_id
from capmetrics_lightning.support.pickling import Restorable
from capmetrics_lightning.text.cleaning import Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class LmmsEvalHooks(Restorable):
    """Gives a task its ``process_results`` and an ``aggregation`` for each score. lmms-eval itself is not imported.

    The scores are those of the whole set, as in ``evaluate``, and are not multiplied by 100.

    Args:
        metrics: Registry names, metrics and functions; by default the usual ones of a captioning paper.
        references_field: The document's field with its references: one caption or a list.
        id_field: Its field with the clip's id. Without one, documents are numbered.
        videos: A folder or mapping in which the visual metrics look up ids.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function. False
            scores captions and references as they are.
        tokenizer: For the metrics that were not given one; by default it follows each clip's references.

    Example:
        >>> hooks = LmmsEvalHooks(["rouge_l"], references_field="captions")
        >>> entry = hooks.process_results({"captions": ["a dog runs"]}, ["A dog runs."])
        >>> hooks.aggregation("rouge_l")([entry["rouge_l"]])
        1.0
    """

    def __init__(
        self,
        metrics: Sequence[MetricLike] | None = None,
        *,
        references_field: str = "references",
        id_field: str | None = None,
        videos: Any = None,
        clean: Clean = True,
        tokenizer: TokenizerChoice | None = None,
    ) -> None:
        if videos is not None and id_field is None:
            raise ValueError("Videos are looked up by id. Name the documents' field of ids with id_field=.")
        self._scorers: dict[str, CaptionScorer] = {}
        made = make_metrics(metrics)
        self._save_as(metrics=made)
        for metric in made:
            # lmms-eval has gathered the entries of all ranks, and aggregates on the first alone.
            scorer = CaptionScorer(metrics=[metric], videos=videos, clean=clean, tokenizer=tokenizer, distributed=False)
            self._scorers |= dict.fromkeys(metric.result_keys, scorer)
        self._references_field = references_field
        self._id_field = id_field

    def process_results(self, doc: Mapping[str, Any], results: Sequence[Any]) -> dict[str, dict[str, Any]]:
        """Return, under each key, what its aggregation needs. ``--log_samples`` writes that as JSON."""
        for option, name in (("references_field", self._references_field), ("id_field", self._id_field)):
            if name is not None and name not in doc:
                raise ValueError(f"The document has no field {name!r}. Set {option}= to one of {list(doc)}.")
        entry = {"pred": results[0] or "", "answer": references_in_cell(doc[self._references_field])}
        if self._id_field is not None:
            entry["video_id"] = clip_id(doc[self._id_field])
        return dict.fromkeys(self._scorers, entry)

    def aggregation(self, key: str) -> Callable[[Sequence[Mapping[str, Any]]], float]:
        """Return the function that turns all documents' entries into the score of this name."""
        if key not in self._scorers:
            raise ValueError(f"{key!r} is none of the keys that the metrics give: {list(self._scorers)}.")
        return partial(self._aggregate, key)

    def _aggregate(self, key: str, entries: Sequence[Mapping[str, Any]]) -> float:
        scorer = self._scorers[key]
        scorer.reset()
        ids = [entry.get("video_id", position) for position, entry in enumerate(entries)]
        scorer.update([entry["pred"] for entry in entries], [entry["answer"] for entry in entries], ids=ids)
        return scorer.report().corpus.get(key, math.nan)
