"""Telling from the references and the first samples that a reward's start, end or padding id is wrong or missing."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.rows import Int64s, Rows
from capmetrics_lightning.support.warning_types import InputWarning, warn

# Among fewer references, a common first or last word may be chance.
_FEWEST_REFERENCES = 8
_FEWEST_SAMPLES = 4
# Tokenizers number their special tokens together, before or after all words.
_NEIGHBOURS = 2


class TokenMistakes:
    """Raises for what the references show, and keeps what ``check_samples`` needs.

    Rows come from ``cut_rows``: without the declared start and padding, and with one end id.

    Args:
        ended: Which rows had an end id.
        may_lack_start: Whether ``bos_id`` was left out.
    """

    def __init__(
        self, rows: Rows, ended: NDArray[np.bool_], eos_id: int, bos_ids: Sequence[int], *, may_lack_start: bool
    ) -> None:
        real = rows.lengths > 1
        words = np.delete(rows.values, rows.bounds[1:] - 1)
        self._counts = Counter(
            dict(zip(*(part.tolist() for part in np.unique(words, return_counts=True)), strict=True))
        )
        self._eos_id, self._may_lack_start, ordered = eos_id, may_lack_start, sorted(self._counts)
        firsts, lasts = rows.values[rows.bounds[:-1][real]], rows.values[rows.bounds[1:][real] - 2]
        first, self._last = self._only_there(firsts), None if ended.any() else self._only_there(lasts)
        if not ended.any() and len(set(rows.lengths.tolist())) == 1 and rows.lengths[0] > 3:
            table = words.reshape(len(lasts), -1)
            padded = Counter(table[(table[:, -1:] == table[:, -3:]).all(1), -1].tolist())
            for token, count in padded.most_common(1):
                if count > 1 and not ((table[:, :-1] == token) & (table[:, 1:] != token)).any():
                    raise ValueError(
                        f"No reference has eos_id={eos_id}, and they are filled up with the id {token}, which would "
                        f"count as a word. Name it as eos_id= if it ends a caption, or else as pad_id=."
                    )
        if len(firsts) < _FEWEST_REFERENCES:
            return
        last = self._last
        if last is not None and (last == ordered[-1] or any(_are_a_pair(start, last) for start in bos_ids)):
            raise ValueError(
                f"No reference has eos_id={eos_id}, and each ends with the id {last}, which stands nowhere else. Pass "
                f"eos_id={last}. If that is a word, append {eos_id} to the references."
            )
        if may_lack_start and first in (*ordered[:_NEIGHBOURS], *ordered[-_NEIGHBOURS:]):
            raise ValueError(
                f"Each reference begins with the id {first}, which stands nowhere else and would count as a word. "
                f"Pass bos_id={first}, or bos_id=[] if it is a word."
            )

    def check_samples(self, rows: Rows, ended: NDArray[np.bool_]) -> None:
        """An untrained model may write anything, so this raises only where the references agree."""
        samples = [row[:-1].tolist() for row in np.split(rows.values, rows.bounds[1:-1]) if len(row) > 1]
        worded = {tuple(token for token in sample if token in self._counts) for sample in samples}
        if len(samples) < _FEWEST_SAMPLES or len(worded) < 2:
            return
        first = samples[0][0]
        is_outside = not min(self._counts) <= first <= max(self._counts)
        if self._may_lack_start and is_outside and all(sample[0] == first for sample in samples):
            warn(
                InputWarning,
                f"Each sample begins with the id {first}, which no reference has and which would count as a word. "
                f"Pass bos_id={first} to from_token_ids, or bos_id=[] if it is a word.",
            )
        ((last, count),) = Counter(sample[-1] for sample in samples).most_common(1)
        is_mark = last == self._last or last not in self._counts
        # Lists of words without any end are cut samples, and may well end in a full stop.
        is_filled = any(sample[-2:] in ([last, last], [self._last, last]) for sample in samples)
        if not ended.any() and is_mark and is_filled and 2 * count > len(samples):
            message = (
                f"No sample has eos_id={self._eos_id}, and most end with the id {last}, which is no word of the "
                "references. Give from_token_ids the id that ends your model's captions as eos_id=, and pad_id= if "
                "another id fills the rows."
            )
            stops = [sample[sample.index(self._last) + 1 :] for sample in samples if self._last in sample]
            if 2 * sum(set(rest) <= {last} for rest in stops) > len(samples):
                raise ValueError(f"The references and the samples stop at the id {self._last}. {message}")
            warn(InputWarning, message)

    def _only_there(self, tokens: Int64s) -> int | None:
        """Return the id that all rows have in this place, if they have it in no other."""
        distinct = set(tokens.tolist())
        return int(tokens[0]) if len(distinct) == 1 and self._counts[int(tokens[0])] == len(tokens) else None


def _are_a_pair(start: int, end: int) -> bool:
    # BART and RoBERTa have their padding between the two.
    return abs(start - end) <= 1 or (start, end) == (0, 2)
