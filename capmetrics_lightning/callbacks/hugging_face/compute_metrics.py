"""A ``compute_metrics`` for a Trainer that generates by itself."""

import math
from collections.abc import Sequence
from typing import Any

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.data.references import References
from capmetrics_lightning.evaluation.scorer import CaptionScorer
from capmetrics_lightning.rewards.decoding import TokenDecoder
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.pickling import Restorable
from capmetrics_lightning.text.cleaning import Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class CaptionComputeMetrics(Restorable):
    """For ``Seq2SeqTrainer(compute_metrics=...)`` with ``predict_with_generate``, or any trainer that gives token ids.

    The Trainer passes no ids, so they are given here. It also works with ``batch_eval_metrics``. A decoder's prompts
    are dropped if the training arguments have ``include_for_metrics=["inputs"]``.

    Args:
        references: References by id or their file. Without them, each row's labels are its one reference.
        metrics: Registry names, metrics and functions; by default the usual ones of a captioning paper.
        decode: A tokenizer or processor, or a function of one or all rows of token ids.
        ids: The id of each row of the evaluation set, in its order.
        videos: A folder or mapping in which the visual metrics look up ids.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function. False
            scores captions and references as they are.
        tokenizer: For the metrics that were not given one; by default it follows each clip's references.

    Attributes:
        last_report: The report of the latest evaluation.
    """

    def __init__(
        self,
        references: Any = None,
        metrics: Sequence[MetricLike] | None = None,
        *,
        decode: Any,
        ids: Ids | None = None,
        videos: Any = None,
        clean: Clean = True,
        tokenizer: TokenizerChoice | None = None,
    ) -> None:
        if ids is None and (references is not None or videos is not None):
            raise ValueError("The Trainer passes no ids. Pass ids= with the id of each row of the evaluation set.")
        metrics = None if metrics is None else make_metrics(metrics)
        # The Trainer has gathered the predictions of all ranks.
        self._scorer = CaptionScorer(
            references, metrics, videos=videos, decode=decode, clean=clean, tokenizer=tokenizer, distributed=False
        )
        self._label_decoder = TokenDecoder(decode)
        self._ids = None if ids is None else check_ids(ids)
        self._save_as(references=self._scorer.references, metrics=metrics)
        self._seen = 0
        self.last_report: Report | None = None

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Return the scores of an ``EvalPrediction``; nothing yet for a batch other than the last."""
        start, self._seen = self._seen, 0
        try:
            end = self._add(prediction, start, is_last=compute_result)
        except BaseException:
            self._scorer.reset()
            raise
        if not compute_result:
            self._seen = end
            return {}
        self.last_report = self._scorer.report()
        # The Trainer raises if its metric_for_best_model is missing, and never takes NaN for the best.
        return dict.fromkeys(self._scorer.keys, math.nan) | self.last_report.corpus

    def _add(self, prediction: Any, start: int, *, is_last: bool) -> int:
        rows = prediction.predictions[0] if isinstance(prediction.predictions, tuple) else prediction.predictions
        if getattr(rows, "ndim", 2) > 2:
            raise TypeError(
                "compute_metrics got logits, not generated captions. Use Seq2SeqTrainer with "
                "predict_with_generate=True, or CaptionTrainerCallback, which generates by itself."
            )
        end = start + len(rows)
        if self._ids is not None and (end > len(self._ids) or (is_last and end < len(self._ids))):
            raise ValueError(
                f"The Trainer evaluated {end} rows, and ids= has {len(self._ids)}. It must hold the id of each row of "
                "that data set, in its order."
            )
        ids = list(map(str, range(start, end))) if self._ids is None else self._ids[start:end]
        labels = self._label_decoder(prediction.label_ids) if getattr(prediction.label_ids, "ndim", 0) == 2 else None
        if labels is not None and isinstance(self._scorer.references, References):
            _refuse_other_order(labels, ids, self._scorer.references)
        inputs: Any = getattr(prediction, "inputs", None)
        prompts = inputs.get("input_ids") if hasattr(inputs, "get") else inputs
        references = None if labels is None or self._scorer.references else [[label] for label in labels]
        prompt_ids = prompts if getattr(prompts, "ndim", 0) == 2 else None
        self._scorer.update(rows, references, ids=ids, prompt_ids=prompt_ids)
        return end


def _refuse_other_order(labels: list[str], ids: list[str], references: References) -> None:
    """Nothing ties a row to its id but the order. Labels that are references of other clips show that it is wrong."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    own = [set(map(letters, references.get(name, ()))) for name in ids]
    anywhere = set[str]().union(*own)
    in_place = sum(letters(label) in texts for label, texts in zip(labels, own, strict=True))
    if sum(letters(label) in anywhere for label in labels) > max(2 * in_place, len(labels) / 2):
        raise ValueError(
            "Most labels are references of other clips than their ids name, so the rows came in another order than "
            "ids=. Check that order, and do not group by length, which shuffles the evaluation set too."
        )
