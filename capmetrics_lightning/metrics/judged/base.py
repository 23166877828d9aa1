"""What the judged metrics share: judging beside generation, and what becomes of samples without a verdict."""

import math
import sys
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.judge import Judge
from capmetrics_lightning.metrics.base import CaptionMetric, Result
from capmetrics_lightning.metrics.gathering import gather_from_ranks, rank_and_size
from capmetrics_lightning.metrics.judged.failures import Failures, verdicts_last
from capmetrics_lightning.metrics.judged.judging import Case, Judging, Verdict, cause_of
from capmetrics_lightning.metrics.judged.prompts import Prompts
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Mark, Records, deduplicate
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.scoring.scorer import AnyTarget, Ids, Predictions, scoring_method
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.support.turns import letting_others_score
from capmetrics_lightning.support.warning_types import CoverageWarning, warn

JudgeLike = Judge | Callable[..., Any]

MAX_FAILED = 0.1
MAX_CHARACTERS = 10_000
_POLL_SECONDS = 1.0
_NAME_A_JUDGE = "Give it a judge: Judge(model, base_url=...)."


class JudgedMetric(CaptionMetric):
    """``update`` starts the requests and returns. Whatever reads the state waits for them."""

    requirements = Requirements(extras=("judge",), from_user=_NAME_A_JUDGE)
    revision = 2
    asks_judge = True
    # Whether a blank caption has a case too, since scores are pooled over its questions or points.
    _counts_blanks = False

    def __init__(
        self,
        judge: JudgeLike | None,
        prompts: Prompts,
        max_failed: float,
        max_characters: int,
        settings: Mapping[str, Any],
        *,
        identity: str = "",
        **kwargs: Any,
    ) -> None:
        if not (isinstance(judge, Judge) or callable(judge)):
            raise TypeError(f"{type(self).__name__} asks a language model. {_NAME_A_JUDGE}")
        if isinstance(max_failed, bool) or not isinstance(max_failed, int | float) or not 0 <= max_failed <= 1:
            raise ValueError(f"max_failed must be a share from 0 to 1, not {max_failed!r}.")
        judge = judge if isinstance(judge, Judge) else Judge(judge)
        limit = whole_number("max_characters", max_characters, 1)
        settings = {**judge.signature, "prompts": prompts.signature, "max_characters": limit, **settings}
        super().__init__(settings=settings, identity=repr((identity, max_failed, judge.address)), **kwargs)
        self.judge = judge
        self.max_failed = max_failed
        self._prompts = prompts
        self._max_characters = limit
        self._latest_failures = Failures({}, 0)

    def _add_states(self, types: dict[str, torch.dtype]) -> None:
        super()._add_states(types)
        self._pending: list[Judging] = []
        # A MetricCollection joins members whose states are equal after the first batch. Work that is under way is in no
        # state, so it would count twice or be missed. This state differs between any two metrics that have had a batch.
        self._unique_state = f"mark_of_{next(iter(types))}"
        self.add_state(self._unique_state, default=[], dist_reduce_fx="cat")

    @abstractmethod
    def _cases(self, batch: Batch) -> list[Case | None]:
        """Return what is to be asked about each sample, or None to skip it. Bad input raises here, before any cost."""

    @property
    def _worst(self) -> list[float]:
        """The statistics of the worst caption."""
        return [0.0] * len(self.result_keys)

    def measure(self, batch: Batch) -> Measured:
        """As a reward, a caption that the judge fails on or would not see whole gets 0, the lowest score.

        An outage is no exception, since a caption can cause a time-out or a server's error too. It gives all of a
        clip's new captions the same 0, and so none an advantage.
        """
        judging = self._start_judging(batch)
        try:
            with letting_others_score():
                self._wait([judging])
        finally:
            judging.cancel()
        self._emit_judge_warnings()
        for error in judging.errors() if self.is_reward else ():
            warn(
                CoverageWarning,
                f"The reward {self.name} gives 0 to a caption that the judge fails on, and judge.usage.failed counts "
                f"them. The cause: {cause_of(error)}.",
                # One unreadable reply must not use up the warning of a later outage.
                topic=f"{self.name} gives 0 for {type(error).__name__}",
            )
        return judging.measured(skips_failures=not self.is_reward)

    @scoring_method
    def update(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> None:
        """Start judging a batch, and return without waiting. Bad input raises before the state changes."""
        self._pending.append(self._start_judging(self._prepared(preds, target, ids, videos)))
        self._make_state_unique()

    def rehearse(self, preds: Any, target: Any, *, ids: Any, videos: Any) -> None:
        """Check the batch, and ask nothing."""
        batch = self._prepared(preds, target, ids, videos)
        if batch.captions:
            self._cases(batch)

    @scoring_method
    def forward(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> Result:
        """Add a batch, wait for its verdicts, and return their value."""
        result: Result = super().forward(preds, target, ids=ids, videos=videos)
        self._warn_of_latest_failures()
        return result

    @scoring_method
    def score(
        self, preds: Predictions, target: AnyTarget | None = None, *, ids: Ids | None = None, videos: Any = None
    ) -> dict[str, Tensor]:
        """Return each sample's scores in input order, and NaN for one that the judge failed on."""
        scores: dict[str, Tensor] = super().score(preds, target, ids=ids, videos=videos)
        self._warn_of_latest_failures()
        return scores

    # Whatever reads or drops the state.

    def reset(self) -> None:
        for judging in self._pending:
            judging.cancel()
        self._pending = []
        super().reset()

    def sync(
        self,
        dist_sync_fn: Callable[..., Any] | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Callable[..., Any] | None = None,
    ) -> None:
        group = process_group or self.process_group
        is_ours = (dist_sync_fn or self.dist_sync_fn) is None
        if should_sync and is_ours and (distributed_available or self.distributed_available_fn)():
            # A rank that sat in one collective until the slowest was done would outlast the group's time-out.
            self._wait(self._pending, lambda is_done: _on_all_ranks(is_done, self.device, group))
        self._await_pending()
        # torchmetrics would send a float tensor for a rank without a batch.
        self._make_state_unique()
        super().sync(dist_sync_fn, process_group, should_sync, distributed_available)

    @property
    def metric_state(self) -> dict[str, Any]:
        self._await_pending()
        return super().metric_state

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:  # type: ignore[override]
        self._await_pending()
        return super().state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        self._await_pending()
        return super().__getstate__()

    def _await_pending(self) -> None:
        if self._pending:
            self._wait(self._pending)
        while self._pending:
            judging = self._pending.pop(0)
            self._append(self._recorded(judging.batch, judging.measured()))

    def _make_state_unique(self) -> None:
        mark = torch.frombuffer(bytearray(uuid.uuid4().bytes), dtype=torch.uint8)
        setattr(self, self._unique_state, [upload(mark, self._state_device)])

    def _start_judging(self, batch: Batch) -> Judging:
        # A runaway caption would overflow the judge's context, and so escape its low score by being left out.
        shown = [caption[: self._max_characters] for caption in batch.captions]
        truncated = [len(caption) > self._max_characters for caption in batch.captions]
        cases = self._cases(replace(batch, captions=shown)) if shown else []
        lowest = partial(Verdict, self._worst)
        cases = [
            lowest if case and ((self.is_reward and is_cut) or not (caption.strip() or self._counts_blanks)) else case
            for case, caption, is_cut in zip(cases, shown, truncated, strict=True)
        ]
        return Judging(self.judge, replace(batch, videos=None), cases, truncated, lowest())

    def _wait(self, batches: list[Judging], all_are_done: Callable[[bool], bool] = bool) -> None:
        every = self.judge.progress if rank_and_size()[0] == 0 else None
        shown = time.monotonic()
        while True:
            deadline = time.monotonic() + min(_POLL_SECONDS, self.judge.progress or math.inf)
            if all_are_done(all(judging.wait(deadline) for judging in batches)):
                break
            if every is not None and time.monotonic() - shown >= every:
                shown = time.monotonic()
                done = sum(judging.count_done() for judging in batches)
                total = sum(len(judging.batch.captions) for judging in batches)
                tqdm.write(f"{self.name}: {done:,} of {total:,} samples judged; {self.judge.usage}", file=sys.stderr)

    def _emit_judge_warnings(self) -> None:
        """Never call it before a collective: warnings may be errors, and a rank with cached replies has no notes."""
        for note, kind in self.judge.take_notes().items():
            warn(kind, note)

    # Samples without a verdict.

    def _recorded(self, batch: Batch, measured: Measured) -> Records:
        records = super()._recorded(batch, measured)
        self._latest_failures = Failures.among(records)
        return records

    def _warn_of_latest_failures(self) -> None:
        self._emit_judge_warnings()
        if self._latest_failures.causes:
            note = f"{self.name} has no score for some samples of a batch. {self._latest_failures}"
            warn(CoverageWarning, note, topic=f"{self.name} has no score")

    def _reason_to_withhold(self, failures: Failures) -> str:
        return f"{failures} The limit is max_failed={self.max_failed:g}." if failures.exceed(self.max_failed) else ""

    def _deduplicated(self, records: Records) -> tuple[Records, dict[str, int]]:
        self._emit_judge_warnings()
        failures = Failures.among(records)
        if reason := self._reason_to_withhold(failures):
            self._warn_withheld(reason)
            scored, counts = deduplicate(verdicts_last(records))
            return scored.select([]), counts
        if failures.causes:
            note = f"{self.name} leaves out the samples that have no verdict. {failures}"
            warn(CoverageWarning, note, topic=f"{self.name} leaves out")
        return super()._deduplicated(verdicts_last(records))

    def _report(self, records: Records) -> Report:
        if not (failures := Failures.among(records)).causes:
            return super()._report(records)
        unique = deduplicate(replace(records, marks=[marks & ~Mark.SKIPPED for marks in records.marks]))[0]
        if reason := self._reason_to_withhold(failures):
            return self._withheld_report(unique, self._deduplicated(records)[1], reason)
        # Runs on the same clips and references must have one signature, whichever samples the judge has failed on.
        captions = dict(zip(unique.ids, unique.captions, strict=True))
        return replace(super()._report(records), captions=captions, signature=self._signature(unique))


def _on_all_ranks(is_true: bool, device: torch.device, group: Any) -> bool:
    return all(gather_from_ranks(torch.tensor([is_true], dtype=torch.int64, device=device), group))
