"""The candidates of each clip, as text or as token ids, checked and laid out one after another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import as_list
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, cut_long_captions
from capmetrics_lightning.kernels.rows import Rows
from capmetrics_lightning.rewards.samples import check_tokens, token_rows
from capmetrics_lightning.rewards.words import TokenWords
from capmetrics_lightning.support.transfer import CPU
from capmetrics_lightning.support.warning_types import CoverageWarning, warn
from capmetrics_lightning.text.cleaning import Cleaning


@dataclass(frozen=True)
class Candidates:
    """All clips' candidates.

    Attributes:
        pools: Those of each clip, as the caller gave them.
        sizes: How many each clip has.
        flat: Text, or the word hashes of token ids.
        device: That of token ids.
    """

    pools: Any
    sizes: list[int]
    flat: list[str] | Rows
    device: torch.device | None = None


def read_texts(candidates: Any, cleaning: Cleaning) -> Candidates:
    """Check one list of captions a clip."""
    pools = [list(pool) for pool in _pools(candidates)]
    for clip, pool in enumerate(pools):
        for position, text in enumerate(pool):
            if not isinstance(text, str):
                raise TypeError(
                    f"Candidate {position} of clip {clip} must be a string, not {text!r:.80}. For token ids, pass "
                    "eos_id=."
                )
    flat, cut = cut_long_captions(cleaning([text for pool in pools for text in pool]))
    if cut:
        warn(
            CoverageWarning,
            f"{len(cut)} candidates are compared by their first {MAX_CAPTION_CHARACTERS:,} characters only.",
        )
    return Candidates(pools, list(map(len, pools)), flat)


def read_tokens(candidates: Any, eos_id: Any, bos_id: Any, pad_id: Any) -> Candidates:
    """Check token ids, and cut them as rewards do. The end id is no word, as the metrics have none."""
    words = TokenWords.of(eos_id, bos_id, pad_id, append_eos=False)
    if isinstance(candidates, Tensor | np.ndarray):
        tokens = candidates if isinstance(candidates, Tensor) else torch.from_numpy(candidates)
        check_tokens(tokens, None)
        clips, samples, _ = tokens.shape
        if clips and not samples:
            raise _no_candidates(0)
        return Candidates(candidates, [samples] * clips, words.samples(tokens, None)[0], tokens.device)
    if not (pools := _pools(candidates)):
        return Candidates([], [], [])
    for clip, pool in enumerate(pools):
        _check_token_pool(pool, clip)
    rows = [row for pool in pools for row in (pool.tolist() if isinstance(pool, Tensor) else pool)]
    device = pools[0].device if isinstance(pools[0], Tensor) else CPU
    return Candidates(pools, list(map(len, pools)), words.samples([rows], None)[0], device)


def _pools(candidates: Any) -> list[Any]:
    pools = list(candidates) if isinstance(candidates, Tensor) else as_list(candidates, "candidates", "list")
    for clip, pool in enumerate(pools):
        if not (isinstance(pool, list | tuple) or getattr(pool, "ndim", 0) > 0):
            raise TypeError(
                f"Clip {clip} must have a list of candidates, not {pool!r:.80}. For a single clip, pass [candidates]."
            )
        if not len(pool):
            raise _no_candidates(clip)
    return pools


def _no_candidates(clip: int) -> ValueError:
    return ValueError(f"Clip {clip} has no candidates. Give it at least one, or leave it out.")


def _check_token_pool(pool: Any, clip: int) -> None:
    if not isinstance(pool, Tensor):
        token_rows(pool, lambda place: f"With eos_id, candidate {place} of clip {clip}")
    elif pool.ndim != 2 or pool.is_floating_point() or pool.dtype == torch.bool:
        raise ValueError(
            f"The token ids of clip {clip} must be integers of shape [candidates, length], not {pool.dtype} of shape "
            f"{list(pool.shape)}."
        )
