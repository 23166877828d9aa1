"""Measuring a batch in parts, where the whole does not fit on the device."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.rows import bounds_of
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.support.device_memory import if_it_fits
from capmetrics_lightning.video.inputs import video_entries


class ReductionOutOfMemory(torch.OutOfMemoryError):
    """Memory ran out after the ranks had exchanged their samples, so they are still in step."""


def in_parts_that_fit(record: Callable[[Batch], Records], batch: Batch) -> Records | None:
    """Return the batch's records, halving it as often as needed; or None if a single sample does not fit."""
    if (whole := if_it_fits(lambda: record(batch))) is not None:
        return whole
    if not (middle := len(batch.captions) // 2):
        return None
    first = in_parts_that_fit(record, _part(batch, slice(middle)))
    second = first and in_parts_that_fit(record, _part(batch, slice(middle, None)))
    return first and second and _joined(first, second)


def _part(batch: Batch, rows: slice) -> Batch:
    is_by_id = isinstance(batch.videos, str | os.PathLike | Mapping | None)
    return replace(
        batch,
        captions=batch.captions[rows],
        ids=batch.ids and batch.ids[rows],
        references=batch.references[rows],
        videos=batch.videos if is_by_id else video_entries(batch.videos)[rows],
        marks=batch.marks[rows],
    )


def _joined(first: Records, second: Records) -> Records:
    lengths = np.concatenate([first.lengths, second.lengths])
    return Records(
        first.ids + second.ids,
        first.captions + second.captions,
        first.details + second.details,
        first.findings + second.findings,
        first.reference_digests + second.reference_digests,
        first.marks + second.marks,
        torch.cat([first.numbers, second.numbers.to(first.numbers.device)]),
        bounds_of(lengths)[:-1],
        lengths,
    )
