"""One batch on its way through the judge."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass

import torch

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.judge.judge import Judge
from capmetrics_lightning.judge.reply import JudgeError
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.scoring.measured import Measured


@dataclass(frozen=True)
class Verdict:
    """One sample's statistics, and the judge's reasons for them."""

    values: Sequence[float]
    explanation: str = ""
    findings: Sequence[Finding] | None = None


Case = Callable[[], Verdict]


class Judging:
    """Starts each case at once. A sample without a case is skipped. ``lowest`` is what a failure gets as a reward."""

    def __init__(
        self, judge: Judge, batch: Batch, cases: list[Case | None], truncated: list[bool], lowest: Verdict
    ) -> None:
        self.batch = batch
        self._truncated = truncated
        self._lowest = lowest
        self._skipped = [case is None for case in cases]
        asked = {position: case for position, case in enumerate(cases) if case}
        self._futures = dict(zip(asked, judge.submit(list(asked.values())), strict=True))

    def cancel(self) -> None:
        """Drop the samples that have not started."""
        for future in self._futures.values():
            future.cancel()

    def wait(self, deadline: float) -> bool:
        """Return whether all samples are done, by the deadline on the monotonic clock."""
        return not wait(self._futures.values(), max(0.0, deadline - time.monotonic())).not_done

    def count_done(self) -> int:
        return len(self.batch.captions) - sum(not future.done() for future in self._futures.values())

    def errors(self) -> list[BaseException]:
        """Return what has left samples without a verdict."""
        return [error for future in self._futures.values() if (error := future.exception())]

    def measured(self, *, skips_failures: bool = True) -> Measured:
        """Return the verdicts. A sample that failed is skipped or scores 0, with the cause as its explanation."""
        verdicts = [self._lowest] * len(self._skipped)
        skipped = list(self._skipped)
        for position, future in self._futures.items():
            try:
                verdicts[position] = future.result()
            except Exception as error:
                # Whatever a reply has caused, raising it on this rank alone would leave the others waiting.
                values = [math.nan if skips_failures else value for value in self._lowest.values]
                verdicts[position], skipped[position] = Verdict(values, cause_of(error)), skips_failures
        rows = torch.tensor([verdict.values for verdict in verdicts], dtype=torch.float64, device="cpu")
        details = [verdict.explanation for verdict in verdicts]
        has_findings = any(verdict.findings is not None for verdict in verdicts)
        findings = [verdict.findings or () for verdict in verdicts] if has_findings else None
        return Measured(rows.view(-1, len(self._lowest.values)), None, self._truncated, skipped, details, findings)


def cause_of(error: BaseException) -> str:
    """Return a failure in words."""
    return str(error) if isinstance(error, JudgeError) else f"{error!r:.200}"
