"""The candidates of each clip, as text or as token ids, checked and laid out one after another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import as_list
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, cut_long_captions
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.rewards.samples import check_tokens, token_rows
from capmetrics_lightning.rewards.words import TokenWords
from capmetrics_lightning.support.warning_types import (
    CoverageWarning,
    warn,
)
from capmetrics_lightning.text.cleaning import Cleaning


@dataclass(frozen=True)
class Candidates:
    """All clips' candidates.

    Attributes:
        pools: Those of each clip, as the caller gave them.
        sizes: How many each clip has.
        flat: Text, or the word hashes of token ids on their device.
    """

    pools: Any
    sizes: list[int]
    flat: list[str] | Ragged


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
        return Candidates(candidates, [samples] * clips, _words_of(tokens, words))
    pools = _pools(candidates)
    parts = [_token_pool(pool, clip) for clip, pool in enumerate(pools)]
    if not parts:
        return Candidates([], [], [])
    for clip, part in enumerate(parts):
        if part.device != parts[0].device:
            raise ValueError(f"Clip {clip} is on {part.device} and clip 0 on {parts[0].device}. Move them to one.")
    lengths = torch.cat([part.lengths for part in parts])
    is_token = torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
    tokens = lengths.new_full(is_token.shape, words.eos_ids[0])
    tokens.masked_scatter_(is_token, torch.cat([part.values for part in parts]))
    return Candidates(pools, list(map(len, parts)), _words_of(tokens[None], words))


def _words_of(tokens: Tensor, words: TokenWords) -> Ragged:
    return Ragged.from_rows(words.samples(tokens, None)[0]).to(tokens.device)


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


def _token_pool(pool: Any, clip: int) -> Ragged:
    if not isinstance(pool, Tensor):
        return Ragged.from_rows(token_rows(pool, lambda place: f"With eos_id, candidate {place} of clip {clip}"))
    if pool.ndim != 2 or pool.is_floating_point() or pool.dtype == torch.bool:
        raise ValueError(
            f"The token ids of clip {clip} must be integers of shape [candidates, length], not {pool.dtype} of shape "
            f"{list(pool.shape)}."
        )
    return Ragged.from_matrix(pool.long())
