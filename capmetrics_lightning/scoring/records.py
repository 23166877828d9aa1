"""What a metric remembers of each sample, and dropping the copies of a sample."""

import enum
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.rows import Int64s, bounds_of
from capmetrics_lightning.scoring.arrays import Array, to_host
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import InputWarning, warn


class Mark(enum.IntEnum):
    """Bits that say what was unusual about a sample. The eight above 128 hold its languages."""

    EMPTY = 1
    TRUNCATED = 2
    SKIPPED = 4
    NO_ID = 8
    # Stands in for a video that has references, in case no rank brings a prediction for it.
    UNPREDICTED = 16
    CLEANED = 32
    CLEANED_REFERENCES = 64
    # Not measured, since its batch had a sample that did not fit on the device.
    OUT_OF_MEMORY = 128
    # A text in which a metric over events found none.
    UNPARSED = 1 << 16
    # Its times look like bins, and no unit was named.
    UNNAMED_BINS = 1 << 17


class Spans(NamedTuple):
    """Sample ``i`` has ``values[starts[i] : stops[i]]``."""

    values: Int64s
    starts: Int64s
    stops: Int64s


@dataclass(frozen=True)
class Records:
    """Parallel columns with one entry a sample, all on the host but for ``numbers``.

    Attributes:
        findings: None for a sample of a metric that gives none, or from a state that an earlier release saved.
        numbers: Int64 that belong to the metric, on any device. A sample's are ``numbers[start:][:length]``.
        is_gathered: Whether all ranks hold these same samples and are reducing them, so that they can share the work.
    """

    ids: list[str]
    captions: list[str]
    details: list[str]
    findings: list[Sequence[Finding] | None]
    reference_digests: list[int]
    marks: list[int]
    numbers: Array
    starts: Int64s
    lengths: Int64s
    is_gathered: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def spans(self) -> Spans:
        """The numbers in host memory."""
        return Spans(to_host(self.numbers), self.starts, self.starts + self.lengths)

    def select(self, positions: Sequence[int]) -> "Records":
        rows = np.array(positions, np.int64)
        return Records(
            [self.ids[position] for position in positions],
            [self.captions[position] for position in positions],
            [self.details[position] for position in positions],
            [self.findings[position] for position in positions],
            [self.reference_digests[position] for position in positions],
            [self.marks[position] for position in positions],
            self.numbers,
            self.starts[rows],
            self.lengths[rows],
            self.is_gathered,
        )

    def marked(self, mark: Mark) -> list[int]:
        """Return the positions of the samples that have the mark."""
        bit = int(mark)
        return [position for position, marks in enumerate(self.marks) if marks & bit] if any(self.marks) else []


def records_of(batch: Batch, measured: Measured, numbers: Array, lengths: Int64s) -> Records:
    """Join a batch with what a metric has found in it, whose values are given as flat int64."""
    size = len(batch.captions)
    empty = [not caption.strip() for caption in batch.captions] if measured.empty is None else measured.empty
    marks = np.array(batch.marks or [0] * size, np.int64) | (Mark.NO_ID if batch.ids is None else 0)
    for mark, flags in (
        (Mark.EMPTY, empty),
        (Mark.TRUNCATED, measured.truncated),
        (Mark.SKIPPED, measured.skipped),
    ):
        if any(flags):
            marks[np.flatnonzero(flags)] |= mark
    return Records(
        ids=batch.ids or [""] * size,
        captions=batch.captions,
        details=list(() if measured.details is None else measured.details) or [""] * size,
        findings=[*measured.findings] if measured.findings else [None] * size,
        reference_digests=[clip.digest for clip in batch.references] or [0] * size,
        marks=marks.tolist(),
        numbers=numbers,
        starts=bounds_of(lengths)[:-1],
        lengths=lengths,
    )


def deduplicate(records: Records) -> tuple[Records, dict[str, int]]:
    """Return the samples to score, each id once and in an order that does not depend on batches, with their counts."""
    records = _numbered(records)
    kept = dict(zip(records.ids, range(len(records)), strict=True))
    dropped = len(records) - len(kept)
    conflicting = _resolve_conflicts(records, kept) if dropped else 0
    order = list(kept) if records.marked(Mark.NO_ID) else sorted(kept)
    unique = records.select([kept[name] for name in order])
    skipped = set(unique.marked(Mark.SKIPPED))
    scored = (
        unique.select([position for position in range(len(unique)) if position not in skipped]) if skipped else unique
    )
    return scored, {
        "scored": len(scored),
        "repeated": dropped - conflicting,
        "conflicting": conflicting,
        "empty": len(scored.marked(Mark.EMPTY)),
        "truncated": len(scored.marked(Mark.TRUNCATED)),
        "skipped": len(skipped),
        "cleaned": len(scored.marked(Mark.CLEANED)),
        "cleaned_references": len(scored.marked(Mark.CLEANED_REFERENCES)),
    }


def conflict_rank(caption: str) -> bytes:
    """Of several captions for one id, that with the lowest rank is kept."""
    # A hash favours no kind of caption, whereas alphabetical order would favour empty ones.
    return hashlib.blake2b(caption.encode("utf-8", "surrogatepass")).digest()


def _numbered(records: Records) -> Records:
    """Name samples that came without an id after their position."""
    unnamed = records.marked(Mark.NO_ID)
    if not unnamed:
        return records
    ids, taken = list(records.ids), set(records.ids)
    for position in unnamed:
        ids[position] = str(position)
        while ids[position] in taken:
            ids[position] = f"#{ids[position]}"
    return replace(records, ids=ids)


def _resolve_conflicts(records: Records, kept: dict[str, int]) -> int:
    """Choose in ``kept`` among copies of an id that differ, and return how many lost."""
    captions, digests = records.captions, records.reference_digests
    if split := {name for name, digest in zip(records.ids, digests, strict=True) if digest != digests[kept[name]]}:
        raise ValueError(
            f"{len(split)} ids come with different references in different samples: {some(sorted(split))}. Scoring one "
            "sample of each would drop the other references. Give each clip one sample with all its references, or "
            "use CaptionEvaluator or CaptionScorer, which pool them. If the samples are different clips, give them "
            "different ids."
        )
    for position, name in enumerate(records.ids):
        if captions[position] != captions[kept[name]]:
            kept[name] = min(position, kept[name], key=lambda row: conflict_rank(captions[row]))
    losers = [name for name, caption in zip(records.ids, captions, strict=True) if caption != captions[kept[name]]]
    warn_of_conflicts(losers)
    return len(losers)


def warn_of_conflicts(losers: Sequence[str]) -> None:
    """Name the ids of the captions that lost to another of their clip."""
    if losers:
        warn(
            InputWarning,
            f"{len(losers)} samples repeat an id with another caption: {some(sorted(set(losers)))}. One caption of "
            "each id was scored. To score several captions of one clip, use metric.score(), which drops nothing.",
            topic="conflicting captions",
        )
