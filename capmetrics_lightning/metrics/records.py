"""What a metric remembers of each sample, and its form as three flat tensors."""

import enum
import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.support.ids import some

# A sample's header: the lengths of its id, caption and explanation in characters; the number of its values; the
# digest of its references; its marks. Headers alone say where a sample ends, so any concatenation is a valid state.
_TEXTS = 3
_HEADER_WIDTH = 6
STATE_TYPES = {"headers": torch.int64, "texts": torch.uint8, "values": torch.int64}


class Mark(enum.IntEnum):
    """Bits that say what was unusual about a sample."""

    EMPTY = 1
    TRUNCATED = 2
    SKIPPED = 4
    NO_ID = 8
    # Stands in for a video that has references, in case no rank brings a prediction for it.
    UNPREDICTED = 16


@dataclass(frozen=True)
class Records:
    """Parallel columns with one entry a sample. ``values`` belongs to the metric."""

    ids: list[str]
    captions: list[str]
    details: list[str]
    reference_digests: list[int]
    marks: list[int]
    values: Ragged

    def __len__(self) -> int:
        return len(self.ids)

    def pack(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Return the state tensors in the order of ``STATE_TYPES``. The rows of ``values`` must be consecutive."""
        texts = [text for sample in zip(self.ids, self.captions, self.details, strict=True) for text in sample]
        headers = np.empty((len(self), _HEADER_WIDTH), dtype=np.int64)
        headers[:, :_TEXTS] = np.reshape(list(map(len, texts)), (-1, _TEXTS))
        headers[:, _TEXTS:] = np.transpose([self.values.lengths.tolist(), self.reference_digests, self.marks])
        encoded = np.frombuffer(bytearray("".join(texts), "utf-8", "surrogatepass"), dtype=np.uint8)
        return (
            torch.from_numpy(headers.ravel()).to(device),
            torch.from_numpy(encoded).to(device),
            self.values.values.to(device),
        )

    @classmethod
    def unpack(cls, headers: Tensor, encoded: Tensor, values: Tensor) -> "Records":
        """Undo ``pack``, for any concatenation of its results."""
        table = headers.view(-1, _HEADER_WIDTH)
        text = encoded.cpu().numpy().tobytes().decode("utf-8", "surrogatepass")
        bounds = accumulate(table[:, :_TEXTS].flatten().tolist(), initial=0)
        texts = [text[start:end] for start, end in pairwise(bounds)]
        lengths, digests, marks = table[:, _TEXTS:].unbind(1)
        ids, captions, details = (texts[column::_TEXTS] for column in range(_TEXTS))
        return cls(ids, captions, details, digests.tolist(), marks.tolist(), Ragged.from_lengths(values, lengths))

    def select(self, positions: Sequence[int]) -> "Records":
        return Records(
            [self.ids[position] for position in positions],
            [self.captions[position] for position in positions],
            [self.details[position] for position in positions],
            [self.reference_digests[position] for position in positions],
            [self.marks[position] for position in positions],
            self.values.select(torch.tensor(positions, dtype=torch.int64, device=self.values.device)),
        )

    def marked(self, mark: Mark) -> list[int]:
        """Return the positions of the samples that have the mark."""
        bit = int(mark)
        return [position for position, marks in enumerate(self.marks) if marks & bit]


def settle(records: Records) -> tuple[Records, dict[str, int]]:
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
    contents = list(zip(records.captions, records.reference_digests, strict=True))

    def rank(position: int) -> tuple[bytes, int]:
        caption, references = contents[position]
        return conflict_rank(caption), references

    for position, name in enumerate(records.ids):
        if contents[position] != contents[kept[name]]:
            kept[name] = min(position, kept[name], key=rank)
    losers = [name for name, content in zip(records.ids, contents, strict=True) if content != contents[kept[name]]]
    if losers:
        warnings.warn(
            f"{len(losers)} samples repeat an id with another caption or other references: "
            f"{some(sorted(set(losers)))}. One sample of each id was scored. Give each clip one sample with all its "
            "references. To score several captions of one clip, use metric.score(), which drops nothing.",
            stacklevel=2,
        )
    return len(losers)
