"""The evaluation pass for a loop of your own: plain torch, Fabric or Accelerate."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from capmetrics_lightning.data.batch import as_list, check_ids
from capmetrics_lightning.encoders.shared_model import offload_models
from capmetrics_lightning.evaluation.plan import Plan
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.evaluation.step_output import StepOutput
from capmetrics_lightning.metrics.gathering import rank_and_size
from capmetrics_lightning.scoring.registry import MetricLike
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.pickling import Restorable
from capmetrics_lightning.support.warning_types import warns_once
from capmetrics_lightning.text.cleaning import Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class CaptionScorer(Restorable):
    """Takes each rank's batches, and gives every rank the ``Report`` that one process would get.

    Samples with one id are one clip, with all their references. Ranks may have any number of batches, or none. With
    several ranks, an error in ``update`` is kept until ``report``, which raises it on all of them.

    Args:
        references: References by id or their file. Without them, each ``update`` brings its own.
        metrics: Registry names, metrics and functions; by default the usual ones of a captioning paper.
        videos: A folder or mapping in which the visual metrics look up ids.
        decode: A tokenizer or processor, or a function of one or all rows of token ids. The captions may then be ids.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function. False
            scores captions and references as they are.
        tokenizer: For the metrics that were not given one; by default it follows each clip's references.
        device: Where the metrics work; by default the CPU, or the current GPU under NCCL.
        distributed: Whether all processes of ``torch.distributed`` take part. False for one rank that scores alone.
        offload: Move the metrics' models to the host after each pass, unless a reward uses them.

    Attributes:
        keys: Those of the metrics. A report lacks any that is withheld, as when a judge is down.

    Example:
        >>> scorer = CaptionScorer({"a": ["a dog runs"], "b": ["two cats sleep"]}, ["rouge_l"])
        >>> scorer.update(["a dog runs"], ids=["a"])
        >>> scorer.update(["rain"], ids=["b"])
        >>> scorer.report()
        Report(2 clips: rouge_l=0.500000)
    """

    def __init__(
        self,
        references: Any = None,
        metrics: Sequence[MetricLike] | None = None,
        *,
        videos: Any = None,
        decode: Any = None,
        clean: Clean = True,
        tokenizer: TokenizerChoice | None = None,
        device: torch.device | str | None = None,
        distributed: bool = True,
        offload: bool = True,
    ) -> None:
        self._plan = Plan([references], metrics, videos, decode, clean, tokenizer)
        (self.references,) = self._plan.reference_sets
        self.keys = self._plan.keys
        self._device = device
        self._offload = offload
        self._distributed = distributed
        self._pass: ScoringPass | None = None
        self._save_as(references=self.references, metrics=self._plan.given_metrics)

    @warns_once
    def update(
        self, captions: Any, references: Any = None, *, ids: Ids, videos: Any = None, prompt_ids: Any = None
    ) -> None:
        """Add a batch. It waits for no rank.

        Args:
            captions: One caption a clip; with ``decode``, one row of token ids; or one list of ``Event``.
            references: One list a clip, if the scorer has none.
            ids: One string or integer a clip.
            videos: One video a clip, if the scorer has none.
            prompt_ids: The token ids that a decoder was given and that its output starts with.
        """
        with self.holding_errors():
            listed = as_list(captions, "captions", "caption")
            self._current_pass().add(StepOutput(listed, check_ids(ids), references, videos, prompt_ids), None)

    def holding_errors(self) -> AbstractContextManager[None]:
        """Keep an error in the block, such as one of generation, for ``report``, so that no rank is left waiting."""
        return self._current_pass().ranks.holding_errors()

    @warns_once
    def report(self) -> Report:
        """Return the report of all ranks' batches, and start afresh. Every rank must call it."""
        scoring, self._pass = self._current_pass(), None
        with scoring.abandoning_on_error():
            scoring.ranks.raise_held_error()
            report = scoring.report()
        if self._offload:
            offload_models()
        return report

    def reset(self) -> None:
        """Forget this rank's batches, after a pass that was given up."""
        if self._pass is not None:
            self._pass.abandon()
        self._pass = None

    def _current_pass(self) -> ScoringPass:
        # The process group may be started after the scorer is made.
        if self._pass is None:
            size, device = rank_and_size()[1] if self._distributed else 1, self._device
            if device is None and size > 1 and "nccl" in torch.distributed.get_backend():
                device = torch.device("cuda", torch.cuda.current_device())
            ranks = Ranks(size, torch.device(device or "cpu"))
            self._pass = ScoringPass(self._plan, "this pass", self.references, ranks)
        return self._pass
