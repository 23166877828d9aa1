"""What a metric's hooks return, and the checks of it. Only the last of them reads a tensor's values."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from capmetrics_lightning.scoring.arrays import Array, is_array
from capmetrics_lightning.scoring.findings import Finding, checked_finding
from capmetrics_lightning.support.ids import some


@dataclass(frozen=True)
class Measured:
    """What a metric found in a batch. Every list has one entry a sample.

    Attributes:
        values: Statistics of shape ``[samples, columns]``. Those of this package's metrics that need the whole corpus
            give rows of int64 instead, and turn them into statistics after gathering.
        empty: Whether each caption is empty to this metric; by default, whether it is blank.
        truncated: Whether each caption was cut short.
        skipped: Whether each sample could not be scored. Its values are then ignored.
        details: An explanation of each score.
        findings: A list of ``Finding`` for each sample, from a metric that declares its ``finding_kinds``.
    """

    values: Array
    empty: Sequence[bool] | None = None
    truncated: Sequence[bool] = ()
    skipped: Sequence[bool] = ()
    details: Sequence[str] | None = None
    findings: Sequence[Sequence[Finding]] | None = None


def check_measured(measured: Any, size: int, metric: str) -> None:
    """Refuse what is not the ``Measured`` of ``size`` samples."""
    if not (isinstance(measured, Measured) and (is_array(measured.values) or hasattr(measured.values, "lengths"))):
        raise TypeError(
            f"{metric}.measure must return Measured(values) with a tensor of shape [samples, columns], as in "
            f"Measured(torch.tensor(rows)), not {measured!r:.120}."
        )
    values = measured.values
    if is_array(values) and (values.ndim != 2 or len(values) != size or not values.shape[1]):
        raise ValueError(
            f"{metric}.measure gave values of shape {list(values.shape)} for {size} samples. They must have one row a "
            f"sample, [{size}, columns]; for a single column, use values[:, None]."
        )
    for field in ("empty", "truncated", "skipped", "details", "findings"):
        entries = getattr(measured, field)
        if entries is None and field in ("empty", "details", "findings"):
            continue
        if isinstance(entries, str) or not hasattr(entries, "__len__") or len(entries) not in (0, size):
            raise ValueError(f"{metric}.measure gave {field}={entries!r:.80} for {size} samples. Give one entry each.")
    if measured.details is not None and not all(isinstance(text, str) for text in measured.details):
        raise TypeError(f"{metric}.measure must give a string a sample as details, not {measured.details!r:.80}.")


def with_checked_findings(measured: Measured, metric: str) -> Measured:
    if not measured.findings:
        return measured
    return replace(measured, findings=[[checked_finding(one, metric) for one in own] for own in measured.findings])


def check_reduced(scores: Any, totals: Array, keys: Sequence[str], metric: str) -> Array:
    """Return what ``reduce`` has made of ``totals``, if that is one score a key."""
    if is_array(scores) and scores.shape == (*totals.shape[:-1], len(keys)):
        return scores
    found = f"shape {list(scores.shape)}" if is_array(scores) else f"{scores!r:.80}"
    raise ValueError(
        f"{metric} measures {totals.shape[-1]} columns and has the keys {list(keys)}, but its reduce turned shape "
        f"{list(totals.shape)} into {found}. Name each score in result_keys, or write a static reduce from "
        "[..., columns] to [..., keys]; totals[..., :1] takes a column and keeps its axis."
    )


def not_finite_note(metric: str, scores: Iterable[float], rows: Iterable[tuple[str, Sequence[float]]]) -> str:
    """Name the samples whose statistics have made a corpus score NaN or infinite, if there are any."""
    if all(map(math.isfinite, scores)):
        return ""
    culprits = [name for name, row in rows if not all(map(math.isfinite, row))]
    if not culprits:
        return ""
    return (
        f"{metric} gave NaN or infinity for {len(culprits)} of the samples, which spoils the corpus score: "
        f"{some(culprits)}. To leave a sample out, return None for it from a function, or mark it in "
        "Measured(skipped=...)."
    )
